"""Reads a bridge's `/records`."""

from typing import TypeVar
from urllib.parse import quote

from pydantic import ValidationError

from ...journal.model import JsonModel
from .connection import TASK_NOT_FOUND, Bridge, BridgeError

R = TypeVar("R", bound=JsonModel)

_SECONDS = 600  # A report reads thousands of histories before its first byte.


def fetch(bridge: Bridge, path: str, kind: type[R], params: dict[str, str] | None = None) -> R:
    name = path.rpartition("/")[2]
    try:
        return kind.model_validate(bridge.get(f"/records/{path}", name, params=params, timeout=_SECONDS))
    except ValidationError:
        raise BridgeError(f"This version cannot read the bridge's {name}. Use the bridge's version.") from None


def of_task(bridge: Bridge, task_id: str, name: str, kind: type[R]) -> R:
    task_id = task_id.strip().lower()
    if not task_id.replace("-", "").isalnum():
        raise BridgeError(f"{task_id} is not a task id.", TASK_NOT_FOUND)
    try:
        return fetch(bridge, f"tasks/{quote(task_id)}/{name}", kind)
    except BridgeError as error:
        if str(error) != "Task not found.":
            raise
        raise BridgeError(f"Task {task_id} was not found, or you may not see it.", TASK_NOT_FOUND) from None
