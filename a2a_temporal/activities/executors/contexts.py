"""The `RequestContext` that the SDK's own handler would have built, from the task's journal."""

from typing import Any, TypeVar

from a2a import types as sdk
from a2a.auth.user import User
from a2a.server.agent_execution import RequestContext
from a2a.server.context import ServerCallContext
from google.protobuf import json_format
from google.protobuf.message import Message as Protobuf

from ...contracts.executor import ExecutorStatus, ExecutorTurn
from ...journal.callers import ANONYMOUS, Caller
from ...journal.fold import Task
from ...protocol.states import WAITING, State

P = TypeVar("P", bound=Protobuf)


class _Owner(User):
    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    @property
    def is_authenticated(self) -> bool:
        return self._caller != ANONYMOUS

    @property
    def user_name(self) -> str:
        return self._caller.name if self.is_authenticated else ""


def execute_context(task: Task, turn: ExecutorTurn) -> RequestContext:
    request = {
        "message": task.history[turn.message],
        "configuration": {"acceptedOutputModes": task.origin.accepted_output_modes},
        "metadata": task.origin.metadata if turn.number == 1 else {},
    }
    current = _current(task, turn, turn.message, turn.status) if turn.status else None
    return _context(task, turn, _parse(request, sdk.SendMessageRequest()), current)


def cancel_context(task: Task, turn: ExecutorTurn, status: ExecutorStatus | None) -> RequestContext:
    current = _current(task, turn, len(task.history), status or ExecutorStatus(state=State.WORKING))
    return _context(task, turn, sdk.CancelTaskRequest(id=task.id), current)


def _context(
    task: Task, turn: ExecutorTurn, request: sdk.SendMessageRequest | sdk.CancelTaskRequest, current: sdk.Task | None
) -> RequestContext:
    caller = task.origin.caller
    call = ServerCallContext(
        user=_Owner(caller),
        tenant=caller.tenant,
        requested_extensions=set(task.history[turn.message].get("extensions", ())),
        state={"headers": {}, "idempotency_key": turn.key},
    )
    return RequestContext(call, request, task.id, task.origin.context_id, current)


def _current(task: Task, turn: ExecutorTurn, length: int, status: ExecutorStatus) -> sdk.Task:
    history = [message for at, message in enumerate(task.history[:length]) if at not in turn.hidden]
    if status.state in WAITING and history[-1]["role"] == "ROLE_AGENT":
        history.pop()  # The latest question is the status, as it is under the SDK's handler.
    view = {
        "id": task.id,
        "contextId": task.origin.context_id,
        "status": {"state": status.state.wire, "message": status.message},
        "history": history,
        "artifacts": list(task.artifacts.values()),
        "metadata": status.metadata or None,
    }
    return _parse(view, sdk.Task())


def _parse(plain: Any, empty: P) -> P:
    return json_format.ParseDict(plain, empty, ignore_unknown_fields=True)
