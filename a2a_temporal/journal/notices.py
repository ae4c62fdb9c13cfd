"""Which entries a webhook is told of. The task asks this before it wakes its outbox, and the outbox before it posts."""

from ..protocol.states import State
from . import access
from . import entries as e
from .callers import Caller
from .fold import Task
from .webhooks import Webhook

_DECISIONS = (e.Asked, e.Reassigned, e.Flagged, e.Ended)
_DETAILS = (e.Working, e.Chunk, e.Retracted, e.CancelRequested, e.DelegationStep)


def reader(webhook: Webhook, task: Task) -> Caller:
    # Nobody from another tenant could have opened the task to register it.
    return Caller(name=webhook.owner, tenant=task.origin.caller.tenant, roles=webhook.roles, trusted=webhook.trusted)


def concerns(webhook: Webhook, task: Task, entry: e.Entry, before: State) -> bool:
    """`entry` was folded last, and `before` is the state that it found."""
    if isinstance(entry, e.Working | e.DelegationStep) and entry.held_back:
        return False
    wanted = (
        isinstance(entry, _DECISIONS)
        or (webhook.events != "decisions" and task.state is not before)
        or (webhook.events == "all" and isinstance(entry, _DETAILS))
    )
    return wanted and access.may_read(reader(webhook, task), task)


def team_event(entry: e.Entry) -> str | None:
    """What the team's own webhook calls the entry, if it is told of it."""
    match entry:
        case e.Asked():
            return "escalation" if entry.question.escalation else "question"
        case e.Reminded():
            return "reminder"
        case e.Reassigned():
            return "escalation"
        case e.Flagged():
            return "flag"
    return None
