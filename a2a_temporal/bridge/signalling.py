"""Signals a running task, and waits for its journal to say whether the workflow accepted the request."""

from typing import Any

from temporalio.client import WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from ..contracts import signals
from ..contracts.limits import LARGE_SIGNAL, stored_size
from ..history.stream import TaskEventStream
from ..journal.fold import Outcome, Task
from ..protocol.errors import Cause, Refusal
from .gateway import TemporalGateway, ignoring_not_found


async def signal(
    gateway: TemporalGateway, stream: TaskEventStream, name: str, request: signals.Signal
) -> Outcome | None:
    """Raises the workflow's refusal. None if the task ended first, or if no worker took the request up in time."""
    task = stream.task
    assert request.key
    handle = gateway.client.get_workflow_handle(task.id)
    payload = request.to_dict()
    async with gateway.reaching_temporal():
        try:
            with ignoring_not_found():  # The task has closed, and its journal will say how.
                await _check_room(gateway, handle, stored_size(payload))
                await handle.signal(name, payload)
        except RPCError as error:
            if error.status != RPCStatusCode.INVALID_ARGUMENT or "signals" not in error.message:
                raise
            raise Refusal(Cause.TOO_MANY_REQUESTS, "The task has had all the signals that Temporal allows.") from None
    seconds = gateway.settings.max_queued_wait
    with gateway.tasks.hold(task.id, stream):
        if not await gateway.follow(stream, lambda now: request.key in now.outcomes or now.stalled, seconds):
            await gateway.note_missing_worker(stream.follower.reader.task_queue)
    return verdict(task, request.key)


def verdict(task: Task, key: str) -> Outcome | None:
    """The outcome of the request with this key, or None if it has none yet. Raises the workflow's refusal."""
    outcome = task.outcomes.get(key)
    if outcome and outcome.cause:
        raise Refusal(outcome.cause, outcome.reason or "")
    return outcome


async def _check_room(gateway: TemporalGateway, handle: WorkflowHandle[Any, Any], size: int) -> None:
    """Past its own cap Temporal terminates the run. A message is stored twice: as sent, and as accepted."""
    storage = gateway.client.data_converter.external_storage
    limit = gateway.settings.max_history_bytes
    if size <= LARGE_SIGNAL or (storage and size >= storage.payload_size_threshold):
        return
    if (await handle.describe()).raw_info.history_size_bytes + 2 * size > limit:
        reason = f"The task's history has no room for {size:,} bytes within its limit (max_history_bytes) of {limit:,}."
        raise Refusal(Cause.TOO_LARGE, reason)
