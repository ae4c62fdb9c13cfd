# The bundled example on Temporal and PostgreSQL, for one machine. See docs/operating.md.
name: a2a-temporal

x-ours: &ours
  build: .
  init: true
  restart: unless-stopped

x-agent: &agent
  <<: *ours
  stop_grace_period: 45s
  environment:
    TEMPORAL_ADDRESS: temporal:7233
    A2A_TEMPORAL_TASK_QUEUE: expenses
    A2A_TEMPORAL_PUBLIC_URL: http://127.0.0.1:${BRIDGE_PORT:-8000}
    A2A_TEMPORAL_TEMPORAL_UI_URL: http://127.0.0.1:${UI_PORT:-8233}
    A2A_TEMPORAL_REMOTES__FRAUD__URL: http://fraud:${FRAUD_PORT:-9001}
    A2A_TEMPORAL_BLOB_STORE__FOLDER: /data/blobs
    EXPENSES_LEDGER: /data/ledger.jsonl
  volumes:
    - data:/data
  depends_on:
    namespace:
      condition: service_completed_successfully

x-admin: &admin
  image: temporalio/admin-tools:1.31.2
  restart: on-failure:5
  entrypoint: [/bin/sh]
  volumes:
    - ./docker:/scripts:ro

services:
  postgres:
    image: postgres:16.6
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-temporal}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it first sets itself up, PostgreSQL answers on its socket only, and then restarts.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, temporal]
      interval: 3s
      retries: 40

  schema:
    <<: *admin
    command: [/scripts/schema.sh]
    environment:
      SQL_PASSWORD: ${POSTGRES_PASSWORD:-temporal}
    depends_on:
      postgres:
        condition: service_healthy

  temporal:
    # Before 1.31, a server ignores a task's priority unless it is configured otherwise.
    image: temporalio/server:1.31.2
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${POSTGRES_PASSWORD:-temporal}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: config/dynamicconfig/compose.yaml
    volumes:
      - ./docker/dynamic-config.yaml:/etc/temporal/config/dynamicconfig/compose.yaml:ro
    ports:
      - 127.0.0.1:${TEMPORAL_PORT:-7233}:7233
    healthcheck:
      test: [CMD, nc, -z, localhost, "7233"]
      interval: 3s
      retries: 60
    depends_on:
      schema:
        condition: service_completed_successfully

  namespace:
    <<: *admin
    command: [/scripts/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
      RETENTION: 720h
    depends_on:
      temporal:
        condition: service_healthy

  ui:
    image: temporalio/ui:2.34.0
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports:
      - 127.0.0.1:${UI_PORT:-8233}:8080
    depends_on:
      temporal:
        condition: service_healthy

  fraud:
    <<: *ours
    command: python -m a2a_temporal.example.fraud --host 0.0.0.0 --port ${FRAUD_PORT:-9001}
    environment:
      FRAUD_URL: http://fraud:${FRAUD_PORT:-9001}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen('http://127.0.0.1:${FRAUD_PORT:-9001}/.well-known/agent-card.json')
      interval: 10s
      start_period: 30s

  worker:
    <<: *agent
    command: a2a-temporal worker a2a_temporal.example.expenses

  bridge:
    <<: *agent
    # Anonymous, because the port is published on loopback only. Configure callers before you publish it wider.
    command: a2a-temporal bridge a2a_temporal.example.expenses --host 0.0.0.0 --port ${BRIDGE_PORT:-8000} --allow-anonymous
    ports:
      - 127.0.0.1:${BRIDGE_PORT:-8000}:${BRIDGE_PORT:-8000}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen('http://127.0.0.1:${BRIDGE_PORT:-8000}/readyz')
      interval: 10s
      start_period: 30s

volumes:
  data:
  postgres:
