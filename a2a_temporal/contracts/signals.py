"""The signals and queries of a task, and what the journal alone can rule out.

Whoever can signal a workflow can do anything to it, so a signal is believed: `by` is who the bridge authenticated,
and without it the sender is recorded as `temporal`.
"""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator

from ..journal import access
from ..journal.callers import TEMPORAL, Caller
from ..journal.entries import Chunk, Opened, Question, TaskOrigin, Working
from ..journal.fold import Task
from ..journal.model import JsonModel
from ..journal.webhooks import Webhook
from ..protocol.errors import Cause, Refusal
from ..protocol.parts import Message, Part

MAX_REASON = 2_000
MAX_WEBHOOKS = 10

WITHHELD: list[Part] = [{"text": "(authorization confirmed)"}]
"""Stands for the reply to `require_auth`, in case its sender put a credential in it."""


class Signal(JsonModel):
    # A mistyped key must not pass for an empty request.
    model_config = ConfigDict(extra="forbid")

    by: Caller = TEMPORAL
    key: str | None = None
    """The same for every retry of a request, and named by the entry that settles it."""


class InputSignal(Signal):
    text: str | None = None
    data: Any = None
    message: Message | None = None
    question_id: str | None = None
    unprompted: bool = False
    """The sender saw no question open, so this can never be an answer."""
    origin: TaskOrigin | None = Field(default=None, alias="terms")
    """Only on the first message."""
    webhook: Webhook | None = None

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if (self.text is not None) + (self.data is not None) + (self.message is not None) != 1:
            raise ValueError("give exactly one of text, data and message")
        return self

    @property
    def parts(self) -> list[Part]:
        if self.message:
            return self.message["parts"]
        return [{"text": self.text}] if self.text is not None else [{"data": self.data}]


class ReasonSignal(Signal):
    """A cancel or an escalate."""

    reason: str = Field(default="", max_length=MAX_REASON)


class WebhookSignal(Signal):
    set: Webhook | None = None
    delete: str | None = None


class PublishSignal(Signal):
    """A batch from an activity."""

    activity_id: str
    attempt: int
    entries: list[Annotated[Working | Chunk, Field(discriminator="kind")]]


def opening_entry(task_id: str, first: InputSignal, at: datetime) -> Opened | None:
    """The first entry. A reader builds it from the first signal just as the workflow will, and so needs no worker."""
    if not (first.origin and first.message):
        return None
    return Opened(
        sequence=1, at=at, by=first.by.name, key=first.key, task_id=task_id, origin=first.origin, message=first.message
    )


def check_input(task: Task, request: InputSignal) -> Question | None:
    """The question that the message answers, or None if it is meant for `receive()`."""
    if task.ended:
        raise Refusal(Cause.UNSUPPORTED_OPERATION, f"The task is {task.state} and takes no more messages.")
    question = None if request.unprompted else task.question
    if request.question_id and (not question or question.id != request.question_id):
        raise Refusal(Cause.UNSUPPORTED_OPERATION, f"Question {request.question_id[:100]} is not open.")
    if not question:
        if not access.may_message(request.by, task):
            raise unexpected_message()
        return None
    who = f"a holder of the role '{question.assignee}' other than its owner" if question.assignee else "its owner"
    if question.purpose == "decision":
        who = "its owner or an operator"
    access.require(access.may_answer(request.by, task, question), f"The task's question can be answered only by {who}.")
    return question


def unexpected_message() -> Refusal:
    return Refusal(Cause.UNSUPPORTED_OPERATION, "The task has no open question and is not waiting for a message.")


def check_cancel(task: Task, by: Caller) -> None:
    access.require(access.may_cancel(by, task), "Only the task's owner or an operator may cancel it.")
    if task.ended:
        raise Refusal(Cause.TASK_NOT_CANCELABLE, f"The task is already {task.state}.")
    if task.uncancelable and not task.cancel_requested:
        raise Refusal(Cause.TASK_NOT_CANCELABLE, "The task is in a step that cannot be canceled.")


def check_escalate(task: Task, by: Caller) -> None:
    access.require(access.may_flag(by, task), "Only the task's owner, its assignee or an operator may escalate it.")
    if task.ended:
        raise Refusal(Cause.UNSUPPORTED_OPERATION, f"The task is already {task.state}.")


def check_webhook(task: Task, webhook: Webhook) -> None:
    if webhook.id not in task.webhooks and len(task.webhooks) >= MAX_WEBHOOKS:
        raise Refusal(Cause.INVALID_PARAMS, f"A task takes at most {MAX_WEBHOOKS} push notification configs.")
