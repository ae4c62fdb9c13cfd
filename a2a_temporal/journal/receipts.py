"""The receipt of an ended task: what was delivered, from which input, and what else had begun."""

import hashlib

from ..protocol.digests import content, sha256
from ..protocol.parts import Artifact, Json, content_type
from .fold import Task


def receipt(task: Task) -> Json:
    result: Json = {
        "artifacts": [_manifest(artifact, task.producers[key]) for key, artifact in task.artifacts.items()],
        "parents": task.origin.parents,
        "delegations": [
            call.model_dump(mode="json", include={"remote", "task_id", "sha256"}, exclude_none=True)
            for call in task.delegations.values()
            if call.used
        ],
        "sideEffects": task.effects + [f"delegation:{call.remote}" for call in task.delegations.values()],
    }
    if task.left_out:
        result["leftOut"] = task.left_out
    if task.first_message:
        result["inputDigest"] = sha256(task.first_message["parts"])
    return result | (task.attestation.to_dict() if task.attestation else {})


def _manifest(artifact: Artifact, producer: str) -> Json:
    data = content(artifact["parts"])
    return {
        "artifactId": artifact["artifactId"],
        "mediaType": content_type(artifact["parts"]),
        "size": len(data),
        "sha256": hashlib.sha256(data).hexdigest(),
        "producer": producer,
    }
