"""Who may do what to a task. The bridge checks before it signals, and the workflow again when the signal arrives."""

from ..protocol.errors import Cause, Refusal
from .callers import OPERATORS, Caller
from .entries import Action, Escalation, Question
from .fold import Task


def owns(caller: Caller, task: Task) -> bool:
    return _same_tenant(caller, task) and caller.name == task.origin.caller.name


def operates(caller: Caller, task: Task) -> bool:
    return _same_tenant(caller, task) and caller.holds(OPERATORS)


def is_assignee(caller: Caller, task: Task) -> bool:
    """An owner never counts, even with the role: nobody approves their own request."""
    role = task.question.assignee if task.question else None
    if role is None or not _same_tenant(caller, task):
        return False
    return caller.trusted or (caller.holds(role) and not owns(caller, task))


def may_read(caller: Caller, task: Task) -> bool:
    answered = _same_tenant(caller, task) and caller.name in task.answered_by
    return owns(caller, task) or operates(caller, task) or is_assignee(caller, task) or answered


def may_answer(caller: Caller, task: Task, question: Question) -> bool:
    if question.purpose == "decision":
        return owns(caller, task) or operates(caller, task)
    return is_assignee(caller, task) if question.assignee else caller.trusted or owns(caller, task)


def may_decide(caller: Caller, task: Task, escalation: Escalation, action: Action) -> bool:
    """An owner could forge a result, or have paid-for work done twice, so those are left to operators."""
    if action == "result":  # As with an approval, holding the role does not make an owner's word count.
        return caller.trusted or (operates(caller, task) and not owns(caller, task))
    harmless = action == "fail" or (action == "retry" and escalation.undelivered)
    return operates(caller, task) or (harmless and owns(caller, task))


def may_message(caller: Caller, task: Task) -> bool:
    return caller.trusted or owns(caller, task)


def may_cancel(caller: Caller, task: Task) -> bool:
    return owns(caller, task) or operates(caller, task)


def may_flag(caller: Caller, task: Task) -> bool:
    return owns(caller, task) or may_move_up(caller, task)


def may_move_up(caller: Caller, task: Task) -> bool:
    return operates(caller, task) or is_assignee(caller, task)


def require(allowed: bool, reason: str) -> None:
    if not allowed:
        raise Refusal(Cause.FORBIDDEN, reason)


def _same_tenant(caller: Caller, task: Task) -> bool:
    return caller.trusted or caller.tenant == task.origin.caller.tenant
