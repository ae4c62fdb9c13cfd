"""The receipt of an ended task: what was delivered, from which input, and what else had begun."""

import hashlib

from ..protocol.digests import content, sha256
from ..protocol.parts import Artifact, Json, content_type
from .fold import Task


def receipt(task: Task) -> Json:
    result = digests(task) | {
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
    return result | (task.attestation.to_dict() if task.attestation else {})


def digests(task: Task) -> Json:
    """The part of the receipt that costs as much as the task is large. It is worked out once for an ending."""
    known = task.ending.digests if task.ending else {}
    if not known:
        found: Json = {"artifacts": [_manifest(each, task.producers[key]) for key, each in task.artifacts.items()]}
        if task.first_message:
            found["inputDigest"] = sha256(task.first_message["parts"])
        known.update(found)
    return known


def _manifest(artifact: Artifact, producer: str) -> Json:
    data = content(artifact["parts"])
    return {
        "artifactId": artifact["artifactId"],
        "mediaType": content_type(artifact["parts"]),
        "size": len(data),
        "sha256": hashlib.sha256(data).hexdigest(),
        "producer": producer,
    }
