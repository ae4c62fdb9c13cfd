"""The decision that a person gives when a step has run out of attempts: retry, fail, reassign or a result."""

import typing
from typing import Any

from ..protocol.answers import read
from ..protocol.errors import Cause, Refusal
from ..protocol.parts import Json, Part, text_of
from . import access
from .callers import Caller
from .entries import Action, Escalation
from .fold import Task
from .model import JsonModel


class DecisionAnswer(JsonModel):
    """The answer to an escalation."""

    action: Action
    remote: str | None = None
    """With `reassign`: who gets the work."""
    result: Any = None
    """With `result`: the value to go on with."""
    reason: str | None = None


def decision_schema(escalation: Escalation) -> Json:
    remote: Json = {"type": "string", "description": "For reassign: who takes over."}
    return {
        "type": "object",
        "required": ["action"],
        "properties": {
            "action": {"type": "string", "enum": list(typing.get_args(Action))},
            "remote": remote | ({"enum": escalation.remotes} if escalation.remotes else {}),
            "result": {"description": "For result: the value to go on with."},
            "reason": {"type": "string"},
        },
    }


def read_decision(task: Task, escalation: Escalation, parts: list[Part], by: Caller) -> DecisionAnswer:
    word = text_of(parts).strip().casefold()
    if word in typing.get_args(Action) and not any("data" in part for part in parts):
        parts = [{"data": {"action": word}}]
    choice: DecisionAnswer = read(parts, DecisionAnswer, "decision")
    who = "an operator other than the task's owner" if choice.action == "result" else "an operator"
    access.require(
        access.may_decide(by, task, escalation, choice.action), f"Only {who} may decide '{choice.action}' here."
    )
    if choice.action == "result" and "result" not in choice.model_fields_set:
        raise Refusal(Cause.INVALID_PARAMS, "Invalid decision: result: give the value to go on with.")
    if choice.action == "reassign":
        choice.remote = choice.remote or escalation.suggested_handoff
        if not choice.remote or (escalation.remotes is not None and choice.remote not in escalation.remotes):
            known = f" Configured: {', '.join(escalation.remotes) or 'none'}." if escalation.remotes is not None else ""
            raise Refusal(Cause.INVALID_PARAMS, f"Invalid decision: remote: name who takes over.{known}")
    return choice
