"""The course of one call: retries, questions, leases, and the decisions that people take when those run out."""

from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from math import inf
from typing import Any

from temporalio import workflow

from ...contracts import names
from ...contracts import remote as orders
from ...contracts.remote import Fault
from ...contracts.remote_cursor import last_said, ours
from ...exceptions import RemoteTaskFailed
from ...journal import entries as e
from ...journal.callers import OPERATORS
from ...journal.decisions import Choice
from ...journal.states import FailureKind
from ...protocol.parts import Json, Part, text_of
from ...protocol.states import State
from ..runtime.questions import Answer, Asking
from ..runtime.run import current_run
from ..runtime.task_runtime import decide
from ..runtime.waiting import until
from . import steps
from .messages import RemoteQuestion, Verbatim, content_of, question_of
from .options import Brief
from .remote_task import Placement

OnQuestion = Callable[[RemoteQuestion], Awaitable[Any]]
_Recovery = Callable[[], Coroutine[Any, Any, object]]

_MAX_REASON = 2_000


class Course:
    def __init__(self, brief: Brief, placement: Placement, returns: Any, on_question: OnQuestion | None) -> None:
        self.brief = brief
        self.placement = placement
        self.supplied: tuple[Any] | None = None
        """The result that a person gave in the remote's place."""
        self._returns = returns
        self._on_question = on_question
        self._run = current_run()
        self._beginning = 0
        self._losses = 0
        self._refusal: str | None = None

    @property
    def over(self) -> bool:
        return bool(self.supplied) or self.placement.ended

    @property
    def question(self) -> RemoteQuestion | None:
        placed = self.placement.placed
        asks = self.placement.asks and not self.over
        return question_of(placed.call.remote, placed.task) if asks and placed.task else None

    def failure(self, kind: FailureKind, reason: str, *, shown: bool = False) -> RemoteTaskFailed:
        call = self.placement.call
        reason = reason[:_MAX_REASON]
        return RemoteTaskFailed(call.remote, kind, reason, state=call.state, task_id=call.task_id, shown=shown)

    def check_ending(self) -> None:
        state, task = self.placement.call.state, self.placement.placed.task
        if self.supplied or state is State.COMPLETED or not task:
            return
        timed_out = ours(task, "failure").get("kind") == FailureKind.TIMEOUT
        kind = FailureKind.TIMEOUT if timed_out else FailureKind.EXECUTION
        said = text_of(last_said(task)) or f"The remote task is {state}."
        raise self.failure(FailureKind.REJECTED if state is State.REJECTED else kind, said, shown=self.brief.relay)

    async def begin(self) -> None:
        self._beginning += 1
        try:
            refusal = await self.deliver(self.brief.content)
        finally:
            self._beginning -= 1
        if refusal:
            raise self.failure(
                refusal.kind, refusal.text, shown=self.brief.relay and refusal.kind is FailureKind.REJECTED
            )

    async def deliver(self, content: Json) -> Fault | None:
        """Sends one message, as often as is safe. Returns the remote's refusal, if it refuses."""
        brief, placement = self.brief, self.placement
        await placement.settle_sending()
        order, attempts, began = placement.order(content), 0, workflow.now()
        while fault := await placement.send(order):
            attempts += 1
            order.in_doubt |= fault.in_doubt
            order.interrupted = fault.interrupted
            if not (fault.retryable or fault.in_doubt or fault.lost):
                return fault
            again = fault.retryable and attempts < brief.max_attempts
            pause = orders.backoff(attempts, fault.retry_after, workflow.random().random()) if again else 0
            # A remote that does not take the message within the lease is as silent as one that took it.
            left = brief.lease - (workflow.now() - began).total_seconds() if brief.lease and brief.fallback else inf
            if (wait := min(pause, left)) > 0:
                await until(lambda: False, max(wait, 0.001))
            if left <= pause:
                await self._move(brief.fallback[0], FailureKind.TIMEOUT)
                break
            if again:
                continue
            fault.attempts, attempts, order.interrupted = attempts, 0, False
            # Only a task that exists can show by itself that the message arrived after all.
            recovery = placement.move_on if order.answers and not fault.lost else None
            if not await self._escalate(fault, undelivered=not (order.in_doubt or fault.lost), recovery=recovery):
                break
        return None

    async def advance(self) -> None:
        """Waits for the next news from the remote, and deals with silence and faults."""
        brief, placement = self.brief, self.placement
        await placement.settle_sending()
        if self.over or self.question:
            return
        if not placement.call.task_id:
            # The work is on its way to another remote, or was when the wait that took it there was cancelled.
            await (until(lambda: not self._beginning) if self._beginning else self.begin())
            return
        report = await placement.follow()
        if placement is not self.placement:
            return
        if fault := report.fault:
            if fault.kind in (FailureKind.INVALID_RESULT, FailureKind.LIMIT) and not fault.retryable:
                raise self.failure(fault.kind, fault.text)
            self._losses += fault.lost
            if fault.lost and brief.idempotent and self._losses < brief.max_attempts:
                await self._move(self.placement.call.remote, fault.kind)
            else:
                await self._escalate(fault, recovery=partial(placement.follow, aside=True, wake="contact"))
        elif brief.lease and report.silent is not None and report.silent >= brief.lease:
            if brief.fallback:
                await self._move(brief.fallback[0], FailureKind.TIMEOUT)
                return
            text = f"No sign of progress within the lease of {brief.lease:g} s."
            stirs = partial(placement.follow, aside=True, wake="progress")
            await self._escalate(Fault(kind=FailureKind.TIMEOUT, text=text), recovery=stirs)
            placement.renew()

    async def answer(self, question: RemoteQuestion) -> None:
        """Gets an answer and passes it down, unless the remote goes on without one."""
        placement = self.placement
        prompt = placement.placed.position.prompt
        answer = await steps.race(self._ask(question), placement.move_on())
        self._refusal = None
        if not answer or not placement.asks or placement.placed.position.prompt != prompt:
            return
        if refusal := await self.deliver(content_of(answer[0])):
            if self._on_question or refusal.kind not in (FailureKind.REJECTED, FailureKind.AUTHENTICATION):
                raise self.failure(refusal.kind, refusal.text)
            self._refusal = refusal.text

    async def _ask(self, question: RemoteQuestion) -> Any:
        if self._on_question:
            return await self._on_question(question)
        if not (live := self._run.task):
            reason = f"It asks a question, and this workflow has no caller to ask. Pass on_question. {question.text}"
            raise self.failure(FailureKind.EXECUTION, reason)
        refused: list[Part] = [{"text": f"The answer was not accepted. {self._refusal}"}] if self._refusal else []
        asking = Asking(
            parts=refused + question.parts,
            read=lambda message, _: Verbatim({"parts": message["parts"]}),
            purpose="auth" if question.state is State.AUTH_REQUIRED else "input",
            schema=question.schema,
            assignee=self.brief.assignee,
        )
        return (await live.questions.ask(asking)).value

    async def _escalate(self, fault: Fault, *, undelivered: bool = False, recovery: _Recovery | None = None) -> bool:
        """True if the decision is to try again. If `recovery` returns first, no decision is needed."""
        placement = self.placement
        deciding = self._decide(fault, undelivered)
        if recovery and self._run.task:
            raced = await steps.race(deciding, recovery())
        else:
            raced = (await deciding,)
        if not raced:
            return False
        choice, by = raced[0].value, raced[0].by
        if choice.action == "fail":
            given_up = self.failure(fault.kind, f"{fault.text} Given up by {by}. {choice.reason or ''}".strip())
            given_up.public = f"The call to '{placement.call.remote}' was given up by {by}."
            raise given_up
        if choice.action == "result":
            placement.note(failure=fault.kind)
            await placement.abandon()
            self.supplied = (choice.result,)
        elif choice.action == "reassign" or fault.lost:
            await self._move(choice.remote or placement.call.remote, fault.kind)
        else:
            return True
        return False

    async def _decide(self, fault: Fault, undelivered: bool) -> Answer[Choice]:
        if not (live := self._run.task):
            raise self.failure(fault.kind, fault.text)
        brief, remote = self.brief, self.placement.call.remote
        configured = orders.Chosen.model_validate(
            await steps.start(names.CHOOSE_ACTIVITY, orders.Choose(), "list remotes")
        ).names
        others = [name for name in (*brief.fallback, *brief.candidates) if name != remote and name in configured]
        escalation = e.Escalation(
            decision_id=f"call:{remote}",
            attempts=fault.attempts,
            cap=brief.max_attempts,
            last_error=fault.text,
            suggested_handoff=others[0] if others else OPERATORS,
            failure=fault.kind,
            undelivered=undelivered,
            remotes=configured,
        )
        return await decide(live, escalation, Any if self._returns is None else self._returns)

    async def _move(self, remote: str, why: FailureKind) -> None:
        """Offers the work anew, from its first message."""
        brief, old = self.brief, self.placement
        old.note(failure=why)
        await old.abandon()
        if remote != old.call.remote:  # These ids mean nothing to another remote.
            brief.context_id, brief.reference_task_ids = None, []
        if remote in brief.fallback:
            brief.fallback.remove(remote)
        self.placement = Placement.new(brief, remote)
        await self.begin()
