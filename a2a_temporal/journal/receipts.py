"""The receipt of an ended task: what was delivered, from which input, and what else had begun."""

import hashlib

from ..protocol.digests import content, sha256
from ..protocol.parts import Artifact, Json, Part, media_type
from .fold import Task

OPAQUE = "application/octet-stream"


def receipt(task: Task) -> Json:
    result: Json = {
        "artifacts": [_manifest(artifact, task.producers[key]) for key, artifact in task.artifacts.items()],
        "parents": task.terms.parents,
        "delegations": [
            call.model_dump(mode="json", include={"remote", "task_id", "sha256"}, exclude_none=True)
            for call in task.delegations.values()
            if call.used
        ],
        "sideEffects": task.effects + [f"delegation:{call.remote}" for call in task.delegations.values()],
    }
    if task.first_message:
        result["inputDigest"] = sha256(task.first_message["parts"])
    return result | (task.attestation.plain() if task.attestation else {})


def content_type(parts: list[Part]) -> str:
    """The media type of the parts end to end, which is what a digest covers."""
    if len(parts) == 1:
        return "text/uri-list" if "url" in parts[0] else media_type(parts[0])
    if not (all("text" in part for part in parts) or all("raw" in part for part in parts)):
        return OPAQUE
    # A stream often states its type on the first chunk alone.
    types = {media_type(part) for part in parts if part.get("mediaType")} or {media_type(parts[0])}
    return types.pop() if len(types) == 1 else OPAQUE


def _manifest(artifact: Artifact, producer: str) -> Json:
    data = content(artifact["parts"])
    return {
        "artifactId": artifact["artifactId"],
        "mediaType": content_type(artifact["parts"]),
        "size": len(data),
        "sha256": hashlib.sha256(data).hexdigest(),
        "producer": producer,
    }
