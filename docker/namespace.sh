#!/bin/sh
# Creates the namespace. The server's port opens some seconds before it takes requests, hence the attempts.
set -eu

for _ in $(seq 60); do
    if temporal operator namespace describe --namespace "$TEMPORAL_NAMESPACE" >/dev/null 2>&1; then
        exit 0
    fi
    temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention "$RETENTION" || true
    sleep 1
done
echo "Namespace $TEMPORAL_NAMESPACE could not be created." >&2
exit 1
