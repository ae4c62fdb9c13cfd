"""Asks a running task for something, and reads its journal for the verdict. Only the workflow decides."""

from ...contracts import signals
from ...journal.callers import Caller
from ...journal.decisions import read_decision
from ...journal.fold import Task
from ...journal.webhooks import Webhook
from ...protocol.answers import read
from ...protocol.digests import digest
from ...protocol.errors import Cause, Refusal
from ...protocol.parts import EXTENSION
from ...protocol.states import State
from ..gateway import TemporalGateway
from ..requests import SendMessage
from .starts import message_key


def earlier_key(gateway: TemporalGateway, task: Task, caller: Caller, request: SendMessage) -> str | None:
    """The key under which the task has settled this very message before."""
    keys = (_key(gateway, caller, request), _key(gateway, caller, request, withheld=True))
    return next((key for key in keys if key in task.outcomes), None)


def follow_up(
    gateway: TemporalGateway, task: Task, caller: Caller, request: SendMessage, webhook: Webhook | None
) -> signals.InputSignal:
    """The signal for a message to a running task. Refuses what the journal already rules out."""
    message = request.message
    named = question_named(request)
    asked = signals.InputSignal(
        by=caller,
        key=_key(gateway, caller, request),
        message=message,
        # Stamped, so that it cannot answer a later question if this one closes while the signal is on its way.
        question_id=named or (task.question.id if task.question else None),
        unprompted=not (named or task.question),
        webhook=webhook,
    )
    question = signals.check_input(task, asked)
    if not question:
        if not task.listens and task.state is not State.SUBMITTED:
            raise signals.unexpected_message()
    elif question.purpose == "auth":
        asked.key = _key(gateway, caller, request, withheld=True)
        asked.message = {"messageId": message["messageId"], "role": message["role"], "parts": signals.WITHHELD}
    elif question.escalation:
        read_decision(task, question.escalation, message["parts"], caller)
    elif question.answer_schema == {"type": "boolean"}:
        read(message["parts"], bool, "answer")
    return asked


def _key(gateway: TemporalGateway, caller: Caller, request: SendMessage, *, withheld: bool = False) -> str:
    """`withheld` keeps 12 bits of the parts: too few to confirm a guess at a credential, and enough to tell a retry
    from the next answer of a client that has one message id for everything."""
    message = request.message
    if withheld:
        message = {**message, "parts": [{"text": digest(message["parts"])[:3]}]}
    key = message_key(caller, message, dedupe=gateway.settings.dedupe)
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
