"""Passes a remote's status messages and chunks on to the workflow's own task."""

from pydantic import ValidationError

from ...contracts.remote_cursor import RemoteChanges, extension_of
from ...journal import entries as e
from ...journal.entries import DelegationRecord
from ...protocol.parts import Json
from ..runtime.task_runtime import TaskRuntime


def relay(
    runtime: TaskRuntime, call: DelegationRecord, task: Json, news: RemoteChanges, artifact_ids: dict[str, str]
) -> None:
    """`artifact_ids` maps the remote's ids to ours, and grows here. An id is kept unless the task already uses it."""
    for key in news.retracted:
        if key in artifact_ids:
            runtime.record(e.Retracted(artifact_id=artifact_ids.pop(key)))
    for chunk in news.chunks:
        key = chunk["artifact"]["artifactId"]
        own = artifact_ids.setdefault(key, f"{key}@{call.id}" if key in runtime.task.artifacts else key)
        artifact = chunk["artifact"] | {"artifactId": own}
        runtime.journal.publish(
            e.Chunk.model_validate(chunk | {"artifact": artifact, "producer": call.remote}), urgent=True
        )
    if news.status:
        runtime.journal.publish(e.Working(message=task["status"]["message"], progress=_progress(task)), urgent=True)


def retract(runtime: TaskRuntime, artifact_ids: dict[str, str]) -> None:
    while artifact_ids:
        runtime.record(e.Retracted(artifact_id=artifact_ids.pop(next(iter(artifact_ids)))))


def _progress(task: Json) -> e.Progress | None:
    try:
        return e.Progress.model_validate(given) if (given := extension_of(task, "progress")) else None
    except ValidationError:
        return None
