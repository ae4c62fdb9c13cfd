"""Questions: one open at a time, with its reminders, its moves up a chain of roles, and its one answer."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Generic, Literal, TypeVar

from temporalio import workflow

from ...journal import entries as e
from ...journal.callers import Caller
from ...journal.decisions import DecisionAnswer, decision_schema, read_decision
from ...journal.views import agent_message
from ...protocol.answers import read
from ...protocol.errors import Cause, Refusal
from ...protocol.parts import Json, Message, Part
from ...protocol.values import to_parts
from .journal_writer import JournalWriter
from .waiting import seconds_until, until

T = TypeVar("T")


@dataclass(frozen=True)
class Answer(Generic[T]):
    """The one answer that counted.

    Attributes:
        value: The answer, in the type that was asked for.
        by: The name of the caller who gave it; `temporal` for a direct signal.
        at: When the workflow accepted it.
    """

    value: T
    by: str
    at: datetime


@dataclass(frozen=True, kw_only=True)
class QuestionOptions:
    """What to ask, whom, and for how long. `escalate_after` and `escalate_to` move it up a chain of roles."""

    parts: list[Part]
    read: Callable[[Message, Caller], Any]
    """The value of an answer. Raises `Refusal` for one that is invalid, which leaves the question open."""
    purpose: Literal["input", "auth", "decision"] = "input"
    schema: Json | None = None
    assignee: str | None = None
    escalation: e.Escalation | None = None
    escalate_after: timedelta | None = None
    escalate_to: Sequence[str] = ()
    remind_every: timedelta | None = None
    timeout: timedelta | None = None

    def __post_init__(self) -> None:
        if self.remind_every is not None and self.remind_every <= timedelta(0):
            raise ValueError("remind_every must be longer than zero. For no reminders, leave it out.")


@dataclass
class _OpenQuestion:
    """The question that is open now."""

    id: str
    options: QuestionOptions
    roles_above: list[str]
    assigned_at: datetime
    answer: Answer[Any] | None = None

    def has_changed(self, roles_left: int) -> bool:
        return self.answer is not None or len(self.roles_above) != roles_left


class QuestionQueue:
    """Lets a task's questions take turns, and runs the timers of the open one."""

    def __init__(self, journal: JournalWriter) -> None:
        self._journal = journal
        self._turn = asyncio.Lock()
        self._open: _OpenQuestion | None = None

    @property
    def busy(self) -> bool:
        return self._turn.locked()

    async def ask(self, options: QuestionOptions) -> Answer[Any]:
        """Raises TimeoutError if `options.timeout` passes first."""
        async with self._turn:
            task = self._journal.task
            question = e.Question(
                id=f"q{task.questions_asked + 1}",
                prompt=agent_message(task, options.parts),
                purpose=options.purpose,
                answer_schema=options.schema,
                assignee=options.assignee or None,
                escalation=options.escalation,
            )
            self._journal.record(e.Asked(question=question))
            current = self._open = _OpenQuestion(question.id, options, list(options.escalate_to), workflow.now())
            try:
                return await self._wait(current)
            except (asyncio.CancelledError, TimeoutError):
                if not current.answer:
                    self._journal.record(e.Withdrawn(question_id=question.id))
                raise
            finally:
                self._open = None

    async def decide(self, escalation: e.Escalation, returns: Any = Any) -> Answer[DecisionAnswer]:
        """Asks for the decision on an escalation. A supplied result comes back as a `returns`."""

        def read_answer(message: Message, by: Caller) -> DecisionAnswer:
            decision = read_decision(self._journal.task, escalation, message["parts"], by)
            if decision.action == "result" and returns is not Any:
                decision.result = read(to_parts(decision.result), returns, "result")
            return decision

        escalation.last_error = escalation.last_error[:2_000]
        tried = f" after {escalation.attempts} of {escalation.cap} attempts" if escalation.cap else ""
        prompt = f"Step '{escalation.decision_id}' needs a decision{tried}: retry, fail, reassign or result."
        return await self.ask(
            QuestionOptions(
                parts=[{"text": prompt}],
                read=read_answer,
                purpose="decision",
                schema=decision_schema(escalation),
                escalation=escalation,
            )
        )

    def answer(self, message: Message, by: Caller, key: str | None) -> None:
        """Accepts the answer to the open question, or raises `Refusal`."""
        current = self._open
        assert current, "the journal showed a question open"
        try:
            value = current.options.read(message, by)
        except Refusal:
            raise
        except Exception as error:
            # pydantic passes on all but ValueError. The signal would be replayed into the same fault for good.
            workflow.logger.exception("The check of an answer to question %s failed", current.id)
            reason = f"Invalid answer: the agent's check of it raised {type(error).__name__}."
            raise Refusal(Cause.INVALID_PARAMS, reason) from None
        action = value.action if current.options.escalation else None
        entry = e.Accepted(message=message, question_id=current.id, action=action, by=by.name, key=key)
        self._journal.record(entry)
        current.answer = Answer(value, by.name, entry.at)

    def move_up(self, by: str) -> None:
        """Hands the open question to the next role, if there is one."""
        current = self._open
        if current and not current.answer and current.roles_above:
            self._journal.record(e.Reassigned(question_id=current.id, assignee=current.roles_above.pop(0), by=by))
            current.assigned_at = workflow.now()

    async def _wait(self, current: _OpenQuestion) -> Answer[Any]:
        options = current.options
        reminded_at = current.assigned_at
        expires = _after(current.assigned_at, options.timeout)
        while not current.answer:
            roles_left = len(current.roles_above)
            moves = _after(current.assigned_at, options.escalate_after) if roles_left else None
            quiet_since = max(reminded_at, current.assigned_at)  # A new assignee has only just been told.
            reminds = None if self._journal.full() else _after(quiet_since, options.remind_every)
            due = min(filter(None, (expires, moves, reminds)), default=None)
            await until(partial(current.has_changed, roles_left), seconds_until(due) if due else None)
            # An answer that arrives in the same workflow task as a timer was already accepted, and so it wins.
            if current.has_changed(roles_left):
                continue
            if due == expires:
                raise TimeoutError(f"Question {current.id} was not answered within {options.timeout}.")
            if due == moves:
                self.move_up(e.AGENT)
            else:
                self._journal.record(e.Reminded(question_id=current.id))
            reminded_at = workflow.now()
        return current.answer


def _after(start: datetime, delay: timedelta | None) -> datetime | None:
    return None if delay is None else start + delay
