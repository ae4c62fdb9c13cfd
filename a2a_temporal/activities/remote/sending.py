"""Sends one message at most once, and looks for it when no reply came."""

import asyncio
from datetime import UTC, datetime

from ...journal.parts import Json
from ...journal.states import FailureKind
from ...workflows.delegation.orders import Fault, Report, Send, Target
from ...workflows.delegation.positions import still_shows
from .replies import WireError
from .wire import Wire

_PAUSES = (0, 0.3, 0.7, 1.5, 2.5)
"""Before each look. A remote may store its task late, and its listing may lag behind that."""

_INTERRUPTED = Fault(
    kind=FailureKind.EXECUTION, text="The worker stopped while it was sending.", retryable=True, in_doubt=True
)


async def send(wire: Wire, order: Send, *, interrupted: bool) -> Report:
    """`interrupted`: an earlier attempt of this same activity died, nobody knows where."""
    connection = wire.connection
    if order.skill and not connection.allows(order.skill):
        text = f"The skill '{order.skill}' is not on the remote's card, or not among its configured skills."
        return Report(fault=Fault(kind=FailureKind.DISCOVERY, text=text))
    if interrupted and not connection.dedupes:
        return await _resolve(wire, order, _INTERRUPTED)
    if order.in_doubt and not connection.dedupes and (task := await _look(wire, order, _PAUSES[:1])):
        return Report(task=task)
    try:
        reply = await _post(wire, order)
    except WireError as error:
        if error.fault.in_doubt:
            return await _resolve(wire, order, error.fault)
        # An answer is also refused when its question has closed meanwhile, which is no fault.
        if order.answers and not error.fault.retryable and (task := await _look(wire, order, _PAUSES[:1], sent=False)):
            return Report(task=task)
        return Report(fault=error.fault.model_copy(update={"lost": error.fault.lost and bool(order.target.task_id)}))
    if "message" in reply and order.target.task_id:
        # It is the last word only if it answers an answer and the task stays where it was.
        task = await _look(wire, order, _PAUSES[:1], sent=False)
        if task or not order.answers:
            return Report(task=task)
    return Report.model_validate(reply)


async def find(wire: Wire, target: Target, pauses: tuple[float, ...] = _PAUSES) -> Json | None:
    """The task that the first message made, if a listing shows it. None proves nothing."""
    for pause in pauses:
        await asyncio.sleep(pause)
        try:
            for listed in await wire.tasks_in(target.context_id):
                if not target.shared_context or _holds(listed, target.message_id):
                    return await wire.get(listed["id"])
                if "history" not in listed and _holds(task := await wire.get(listed["id"], None), target.message_id):
                    return task
        except WireError as error:
            if not error.fault.retryable:
                break
    return None


async def _post(wire: Wire, order: Send) -> Json:
    try:
        return await wire.send(order.message, order.metadata, order.accepted_output_modes, order.patience)
    except WireError as error:
        target = order.target
        refused = error.fault.kind is FailureKind.REJECTED and "context" in error.fault.text.lower()
        if not refused or target.task_id or target.shared_context:
            raise
    # A2A lets a server refuse a context that it did not make. Ours is only there to find the task by.
    message = {key: value for key, value in order.message.items() if key != "contextId"}
    return await wire.send(message, order.metadata, order.accepted_output_modes, order.patience)


async def _resolve(wire: Wire, order: Send, fault: Fault) -> Report:
    if wire.connection.dedupes or order.idempotent:
        return Report(fault=fault)
    if task := await _look(wire, order, _PAUSES):
        return Report(task=task)
    text = f"{fault.text} The message may have arrived, so it was not sent again."
    return Report(fault=fault.model_copy(update={"text": text, "retryable": False}))


async def _look(wire: Wire, order: Send, pauses: tuple[float, ...], *, sent: bool = True) -> Json | None:
    """The task, if it shows that the message arrived or that the question it answers has closed."""
    if not (task_id := order.target.task_id):
        return await find(wire, order.target, pauses)
    for pause in pauses:
        await asyncio.sleep(pause)
        try:
            task = await wire.get(task_id, None)
        except WireError as error:
            if not error.fault.retryable:
                break
            continue
        closed = order.answers and not still_shows(order.answers, task, datetime.now(UTC))
        if closed or (sent and _holds(task, order.message["messageId"])):
            return task
    return None


def _holds(task: Json, message_id: str) -> bool:
    return any(message["messageId"] == message_id for message in task.get("history", ()))
