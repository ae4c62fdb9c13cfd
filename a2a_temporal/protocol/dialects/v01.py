"""The first draft of A2A: the client names the task, parts are tagged with `type`, and artifacts go by position."""

from collections.abc import Mapping
from typing import Any

from ..parts import EXTENSION, Json
from . import v03
from .fields import present
from .reading import read_state

_NEAREST_STATE = {"rejected": "failed", "auth-required": "input-required"}
_NESTED = ("status", "message", "history", "artifacts", "artifact", "parts")


def write_task(task: Json) -> Json:
    """The id is the one that the client chose, if it chose one."""
    alias = task.get("metadata", {}).get(EXTENSION, {}).get("alias")
    return {"id": alias or task["id"], "sessionId": task["contextId"], "status": _status(task["status"])} | present(
        artifacts=[_artifact(artifact, index) for index, artifact in enumerate(task.get("artifacts", ()))],
        history=[_message(message) for message in task.get("history", ())],
        metadata=task.get("metadata"),
    )


def write_event(event: Json, *, task_id: str, index: int = 0, final: bool = False) -> Json:
    """A status or artifact update. `index` is the artifact's position in its task."""
    if "artifactUpdate" in event:
        update = event["artifactUpdate"]
        flags = {name: bool(update.get(name)) for name in ("append", "lastChunk")}
        body: Json = {"artifact": _artifact(update["artifact"], index) | flags}
    else:
        update = event["statusUpdate"]
        body = {"status": _status(update["status"]), "final": final}
    return {"id": task_id} | body | present(metadata=update.get("metadata"))


def as_task(result: Json, task_id: str) -> Json:
    """The task of a send's result. The draft has no direct reply, so one becomes a completed task."""
    if "task" in result:
        return dict(result["task"])
    status = {"state": "TASK_STATE_COMPLETED", "message": result["message"]}
    return {"id": task_id, "contextId": result["message"]["contextId"], "status": status}


def as_updates(task: Json) -> list[Json]:
    """The draft's streams have no leading task, so a snapshot is told as updates."""
    ids = {"taskId": task["id"], "contextId": task["contextId"]}
    artifacts = [{"artifactUpdate": ids | {"artifact": artifact}} for artifact in task.get("artifacts", ())]
    return [*artifacts, {"statusUpdate": ids | {"status": task["status"]} | present(metadata=task.get("metadata"))}]


def for_both(later: Any, draft: Any) -> Any:
    """One document with the keys of 0.3 and of the draft, for the methods that they share. Each ignores the other's."""
    if isinstance(later, dict) and isinstance(draft, dict):
        shared = {key: for_both(later[key], draft[key]) for key in _NESTED if key in later and key in draft}
        return draft | later | shared
    if isinstance(later, list) and isinstance(draft, list):
        return list(map(for_both, later, draft))
    return later


def _status(status: Json) -> Json:
    state = read_state(status["state"])
    written = {**status, "state": _NEAREST_STATE.get(state, state.value) if state else "unknown"}
    return written | present(message=_message(status["message"]) if "message" in status else None)


def _message(message: Mapping[str, Any]) -> Json:
    role = "user" if message["role"] == "ROLE_USER" else "agent"
    return {"role": role, "parts": _parts(message)} | present(metadata=message.get("metadata"))


def _artifact(artifact: Json, index: int) -> Json:
    about = present(**{name: artifact.get(name) for name in ("name", "description", "metadata")})
    return {"parts": _parts(artifact), "index": index} | about


def _parts(holder: Mapping[str, Any]) -> list[Json]:
    return [v03.write_part(part, "type") for part in holder["parts"]]
