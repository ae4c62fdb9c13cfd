"""What the forms of a task page do. Each goes through the agent's handler, like any other client's request."""

from fastapi import Response

from ...contracts.signals import MAX_REASON
from ...journal.fold import Task
from ...protocol.digests import digest
from ...protocol.errors import Cause, Refusal
from ...protocol.parts import EXTENSION, Json, Message, Part
from ...protocol.states import State
from ..records.lookup import find_task, open_task
from ..requests import CancelTask, Configuration, EscalateTask, SendMessage
from ..tasks.handler import AgentHandler
from .forms import Filled, answer_from, form_for, json_or_text, text_in
from .visits import Visit


async def answer(visit: Visit) -> Response:
    handler, task = await _open(visit)
    filled, question = visit.filled, task.question
    named = text_in(filled, "question")
    if not question or question.id != named:
        # A double click: the first one has answered it.
        if any(each["messageId"] == _message_id(filled) for each in task.history):
            return await _back(visit, "answered")
        raise Refusal(Cause.UNSUPPORTED_OPERATION, "That question is no longer open, so your answer was not used.")
    if question.purpose == "auth":
        parts: list[Part] = [{"text": "authorized"}]
    elif question.escalation:
        parts = [{"data": _decision(filled)}]
    else:
        parts = answer_from(form_for(question.answer_schema), filled)
    sent = await _send(visit, handler, parts, named)
    return await _back(visit, "queued" if _queued(sent) else "answered")


async def message(visit: Visit) -> Response:
    handler, task = await _open(visit)
    if task.question:
        raise Refusal(Cause.UNSUPPORTED_OPERATION, "The task has asked a question since. Your message was not sent.")
    if not (text := text_in(visit.filled, "text")):
        raise Refusal(Cause.INVALID_PARAMS, "Write a message first.")
    sent = await _send(visit, handler, [{"text": text}])
    return await _back(visit, "queued" if _queued(sent) else "sent")


async def cancel(visit: Visit) -> Response:
    handler, task = await _open(visit)
    request = CancelTask(id=task.id, reason=_reason(visit.filled), force="force" in visit.filled)
    view = await handler.cancel(visit.caller, request)
    if request.force:
        return await _back(visit, "terminated")
    return await _back(visit, "canceled" if view["status"]["state"] == State.CANCELED.wire else "canceling")


async def escalate(visit: Visit) -> Response:
    handler, task = await _open(visit)
    view = await handler.escalate(visit.caller, EscalateTask(id=task.id, reason=_reason(visit.filled)))
    return await _back(visit, "queued" if _queued(view) else "escalated")


async def _open(visit: Visit) -> tuple[AgentHandler, Task]:
    task = (await open_task(visit.bridge, visit.caller, visit.task_id)).task
    return visit.bridge.handlers[task.origin.agent], task


async def _send(visit: Visit, handler: AgentHandler, parts: list[Part], question_id: str = "") -> Json:
    message_id = _message_id(visit.filled)
    sent: Message = {"messageId": message_id, "role": "ROLE_USER", "taskId": visit.task_id, "parts": parts}
    request = SendMessage(
        message=sent,
        configuration=Configuration(return_immediately=True, history_length=0),
        metadata={EXTENSION: {"questionId": question_id}} if question_id else {},
    )
    reply = await handler.send(visit.caller, request)
    view: Json = reply.get("task", {})
    return view


def _message_id(filled: Filled) -> str:
    """Each form holds a random value, so only the same form, filled the same way, is the same message."""
    return digest(dict(filled))[:32]


async def _back(visit: Visit, done: str) -> Response:
    """To the task, unless the person has just handed it to another role."""
    visible = await find_task(visit.bridge, visit.caller, visit.task_id)
    return visit.redirect(f"tasks/{visit.task_id}?done={done}" if visible else f"?done={done}")


def _decision(filled: Filled) -> Json:
    action = text_in(filled, "action")
    decision: Json = {"action": action}
    if action == "reassign" and (remote := text_in(filled, "remote")):
        decision["remote"] = remote
    if action == "result" and (result := text_in(filled, "result")):
        decision["result"] = json_or_text(result)
    if reason := _reason(filled):
        decision["reason"] = reason
    return decision


def _reason(filled: Filled) -> str:
    if len(reason := text_in(filled, "reason")) > MAX_REASON:
        raise Refusal(Cause.INVALID_PARAMS, f"A reason has at most {MAX_REASON:,} characters.")
    return reason


def _queued(view: Json) -> bool:
    return bool(view.get("metadata", {}).get(EXTENSION, {}).get("queued"))
