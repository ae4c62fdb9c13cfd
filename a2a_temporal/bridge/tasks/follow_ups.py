"""Asks a running task for something, and reads its journal for the verdict. Only the workflow decides."""

from typing import Any

from temporalio.client import WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from ...contracts import signals
from ...contracts.limits import LARGE_SIGNAL, stored_size
from ...history.stream import Feed
from ...journal.callers import Caller
from ...journal.fold import Outcome, Task
from ...journal.webhooks import Webhook
from ...protocol.answers import read, read_choice
from ...protocol.digests import digest
from ...protocol.errors import Cause, Refusal
from ...protocol.parts import EXTENSION
from ...protocol.states import State
from ..gateway import Engine
from ..requests import SendMessage
from .starts import message_key


async def signal(engine: Engine, feed: Feed, name: str, request: signals.Signal) -> Outcome | None:
    """Raises the workflow's refusal. None if the task ended first, or if no worker took the request up in time."""
    task, key = feed.tail.task, request.key
    assert key
    handle, plain = engine.client.get_workflow_handle(task.id), request.plain()
    async with engine.reaching_temporal():
        try:
            await _check_room(engine, handle, stored_size(plain))
            await handle.signal(name, plain)
        except RPCError as error:
            if error.status == RPCStatusCode.INVALID_ARGUMENT and "signals" in error.message:
                raise Refusal(
                    Cause.TOO_MANY_REQUESTS, "The task has had all the signals that Temporal allows."
                ) from None
            if error.status != RPCStatusCode.NOT_FOUND:  # Closed: the journal will say how.
                raise
    with engine.tasks.hold(task.id, feed):
        if not await engine.follow(
            feed, lambda now: key in now.outcomes or now.stalled, engine.settings.max_queued_wait
        ):
            await engine.note_missing_worker(feed.tail.events.task_queue)
    return verdict(task, key)


def verdict(task: Task, key: str) -> Outcome | None:
    outcome = task.outcomes.get(key)
    if outcome and outcome.cause:
        raise Refusal(outcome.cause, outcome.reason or "")
    return outcome


def earlier_key(engine: Engine, task: Task, caller: Caller, request: SendMessage) -> str | None:
    """The key under which the task has settled this very message before."""
    keys = (_key(engine, caller, request), _key(engine, caller, request, withheld=True))
    return next((key for key in keys if key in task.outcomes), None)


def follow_up(
    engine: Engine, task: Task, caller: Caller, request: SendMessage, webhook: Webhook | None
) -> signals.Input:
    """The signal for a message to a running task. Refuses what the journal already rules out."""
    message = request.message
    named = question_named(request)
    asked = signals.Input(
        by=caller,
        key=_key(engine, caller, request),
        message=message,
        # Stamped, so that it cannot answer a later question if this one closes while the signal is on its way.
        question_id=named or (task.question.id if task.question else None),
        unprompted=not (named or task.question),
        webhook=webhook,
    )
    question = signals.judge_input(task, asked)
    if not question:
        if not task.listens and task.state is not State.SUBMITTED:
            raise signals.unexpected_message()
    elif question.purpose == "auth":
        asked.key = _key(engine, caller, request, withheld=True)
        asked.message = {"messageId": message["messageId"], "role": message["role"], "parts": signals.WITHHELD}
    elif question.escalation:
        read_choice(task, question.escalation, message["parts"], caller)
    elif question.answer_schema == {"type": "boolean"}:
        read(message["parts"], bool, "answer")
    return asked


async def _check_room(engine: Engine, handle: WorkflowHandle[Any, Any], size: int) -> None:
    """Past its own cap Temporal terminates the run. A message is stored twice: as sent, and as accepted."""
    storage, limit = engine.client.data_converter.external_storage, engine.settings.max_history_bytes
    if size <= LARGE_SIGNAL or (storage and size >= storage.payload_size_threshold):
        return
    if (await handle.describe()).raw_info.history_size_bytes + 2 * size > limit:
        raise Refusal(
            Cause.TOO_LARGE,
            f"The task's history has no room for {size:,} bytes within its limit (max_history_bytes) of {limit:,}.",
        )


def _key(engine: Engine, caller: Caller, request: SendMessage, *, withheld: bool = False) -> str:
    """`withheld` keeps 12 bits of the parts: too few to confirm a guess at a credential, and enough to tell a retry
    from the next answer of a client that has one message id for everything."""
    message = request.message
    if withheld:
        message = {**message, "parts": [{"text": digest(message["parts"])[:3]}]}
    key = message_key(caller, message, dedupe=engine.settings.dedupe)
    # The same "yes" to another question is no retry, even under a message id that was typed again.
    return f"{key}:{digest(named)[:8]}" if (named := question_named(request)) else key


def question_named(request: SendMessage) -> str | None:
    for metadata in (request.message.get("metadata", {}), request.metadata):
        ours = metadata.get(EXTENSION)
        named = (ours.get("questionId") if isinstance(ours, dict) else None) or metadata.get("questionId")
        if named is not None and not isinstance(named, str):
            raise Refusal(Cause.INVALID_PARAMS, "metadata.questionId: must be a string.")
        if named:
            return named
    return None
