"""The course of one call: retries, questions, leases, and the decisions that people take when those run out."""

from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from math import inf
from typing import Any

from temporalio import workflow

from ...contracts import names
from ...contracts.remote import CallFault, ChooseInput, ChooseResult, backoff
from ...contracts.remote_cursor import extension_of, last_said
from ...exceptions import RemoteTaskFailed
from ...journal import entries as e
from ...journal.callers import OPERATORS
from ...journal.decisions import DecisionAnswer
from ...journal.states import FailureKind
from ...protocol.parts import Json, Part, text_of
from ...protocol.states import State
from ..runtime.questions import Answer, QuestionOptions
from ..runtime.run import current_run
from ..runtime.waiting import until
from . import steps
from .messages import RawMessage, RemoteQuestion, content_of, question_of
from .options import CallOptions
from .remote_task import RemoteTask

OnQuestion = Callable[[RemoteQuestion], Awaitable[Any]]
_Recovery = Callable[[], Coroutine[Any, Any, object]]

_MAX_REASON = 2_000


class DelegationController:
    def __init__(
        self, options: CallOptions, remote_task: RemoteTask, returns: Any, on_question: OnQuestion | None
    ) -> None:
        self.options = options
        self.remote_task = remote_task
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
        return bool(self.supplied) or self.remote_task.ended

    @property
    def question(self) -> RemoteQuestion | None:
        known = self.remote_task.known
        asks = self.remote_task.asks and not self.over
        return question_of(known.call.remote, known.task) if asks and known.task else None

    def failure(self, kind: FailureKind, reason: str, *, shown: bool = False) -> RemoteTaskFailed:
        call = self.remote_task.call
        reason = reason[:_MAX_REASON]
        return RemoteTaskFailed(call.remote, kind, reason, state=call.state, task_id=call.task_id, shown=shown)

    def check_ending(self) -> None:
        state, task = self.remote_task.call.state, self.remote_task.known.task
        if self.supplied or state is State.COMPLETED or not task:
            return
        timed_out = extension_of(task, "failure").get("kind") == FailureKind.TIMEOUT
        kind = FailureKind.TIMEOUT if timed_out else FailureKind.EXECUTION
        said = text_of(last_said(task)) or f"The remote task is {state}."
        raise self.failure(FailureKind.REJECTED if state is State.REJECTED else kind, said, shown=self.options.relay)

    async def begin(self) -> None:
        self._beginning += 1
        try:
            refusal = await self.deliver(self.options.content)
        finally:
            self._beginning -= 1
        if refusal:
            raise self.failure(
                refusal.kind, refusal.text, shown=self.options.relay and refusal.kind is FailureKind.REJECTED
            )

    async def deliver(self, content: Json) -> CallFault | None:
        """Sends one message, as often as is safe. Returns the remote's refusal, if it refuses."""
        options, remote_task = self.options, self.remote_task
        await remote_task.settle_sending()
        request, attempts, began = remote_task.next_message(content), 0, workflow.now()
        while fault := await remote_task.send(request):
            attempts += 1
            request.in_doubt |= fault.in_doubt
            request.interrupted = fault.interrupted
            if not (fault.retryable or fault.in_doubt or fault.lost):
                return fault
            again = fault.retryable and attempts < options.max_attempts
            pause = backoff(attempts, fault.retry_after, workflow.random().random()) if again else 0
            # A remote that does not take the message within the lease is as silent as one that took it.
            left = (
                options.lease - (workflow.now() - began).total_seconds() if options.lease and options.fallback else inf
            )
            if (wait := min(pause, left)) > 0:
                await until(lambda: False, max(wait, 0.001))
            if left <= pause:
                await self._move(options.fallback[0], FailureKind.TIMEOUT)
                break
            if again:
                continue
            fault.attempts, attempts, request.interrupted = attempts, 0, False
            # Only a task that exists can show by itself that the message arrived after all.
            recovery = remote_task.move_on if request.answers and not fault.lost else None
            if not await self._escalate(fault, undelivered=not (request.in_doubt or fault.lost), recovery=recovery):
                break
        return None

    async def advance(self) -> None:
        """Waits for the next news from the remote, and deals with silence and faults."""
        options, remote_task = self.options, self.remote_task
        await remote_task.settle_sending()
        if self.over or self.question:
            return
        if not remote_task.call.task_id:
            # The work is on its way to another remote, or was when the wait that took it there was cancelled.
            await (until(lambda: not self._beginning) if self._beginning else self.begin())
            return
        report = await remote_task.follow()
        if remote_task is not self.remote_task:
            return
        if fault := report.fault:
            if fault.kind in (FailureKind.INVALID_RESULT, FailureKind.LIMIT) and not fault.retryable:
                raise self.failure(fault.kind, fault.text)
            self._losses += fault.lost
            if fault.lost and options.idempotent and self._losses < options.max_attempts:
                await self._move(self.remote_task.call.remote, fault.kind)
            else:
                await self._escalate(fault, recovery=partial(remote_task.follow, aside=True, wake="contact"))
        elif options.lease and report.silent is not None and report.silent >= options.lease:
            if options.fallback:
                await self._move(options.fallback[0], FailureKind.TIMEOUT)
                return
            text = f"No sign of progress within the lease of {options.lease:g} s."
            stirs = partial(remote_task.follow, aside=True, wake="progress")
            await self._escalate(CallFault(kind=FailureKind.TIMEOUT, text=text), recovery=stirs)
            remote_task.renew()

    async def answer(self, question: RemoteQuestion) -> None:
        """Gets an answer and passes it down, unless the remote goes on without one."""
        remote_task = self.remote_task
        prompt = remote_task.known.cursor.prompt
        answer = await steps.race(self._ask(question), remote_task.move_on())
        self._refusal = None
        if not answer or not remote_task.asks or remote_task.known.cursor.prompt != prompt:
            return
        if refusal := await self.deliver(content_of(answer[0])):
            if self._on_question or refusal.kind not in (FailureKind.REJECTED, FailureKind.AUTHENTICATION):
                raise self.failure(refusal.kind, refusal.text)
            self._refusal = refusal.text

    async def _ask(self, question: RemoteQuestion) -> Any:
        if self._on_question:
            return await self._on_question(question)
        if not (runtime := self._run.task):
            reason = f"It asks a question, and this workflow has no caller to ask. Pass on_question. {question.text}"
            raise self.failure(FailureKind.EXECUTION, reason)
        refused: list[Part] = [{"text": f"The answer was not accepted. {self._refusal}"}] if self._refusal else []
        options = QuestionOptions(
            parts=refused + question.parts,
            read=lambda message, _: RawMessage({"parts": message["parts"]}),
            purpose="auth" if question.state is State.AUTH_REQUIRED else "input",
            schema=question.schema,
            assignee=self.options.assignee,
        )
        return (await runtime.questions.ask(options)).value

    async def _escalate(
        self, fault: CallFault, *, undelivered: bool = False, recovery: _Recovery | None = None
    ) -> bool:
        """True if the decision is to try again. If `recovery` returns first, no decision is needed."""
        remote_task = self.remote_task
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
            given_up.public = f"The call to '{remote_task.call.remote}' was given up by {by}."
            raise given_up
        if choice.action == "result":
            remote_task.note(failure=fault.kind)
            await remote_task.abandon()
            self.supplied = (choice.result,)
        elif choice.action == "reassign" or fault.lost:
            await self._move(choice.remote or remote_task.call.remote, fault.kind)
        else:
            return True
        return False

    async def _decide(self, fault: CallFault, undelivered: bool) -> Answer[DecisionAnswer]:
        if not (runtime := self._run.task):
            raise self.failure(fault.kind, fault.text)
        options, remote = self.options, self.remote_task.call.remote
        configured = ChooseResult.model_validate(
            await steps.start(names.CHOOSE_ACTIVITY, ChooseInput(), "list remotes")
        ).names
        others = [name for name in (*options.fallback, *options.candidates) if name != remote and name in configured]
        escalation = e.Escalation(
            decision_id=f"call:{remote}",
            attempts=fault.attempts,
            cap=options.max_attempts,
            last_error=fault.text,
            suggested_handoff=others[0] if others else OPERATORS,
            failure=fault.kind,
            undelivered=undelivered,
            remotes=configured,
        )
        return await runtime.questions.decide(escalation, Any if self._returns is None else self._returns)

    async def _move(self, remote: str, why: FailureKind) -> None:
        """Offers the work anew, from its first message."""
        options, old = self.options, self.remote_task
        old.note(failure=why)
        await old.abandon()
        if remote != old.call.remote:  # These ids mean nothing to another remote.
            options.context_id, options.reference_task_ids = None, []
        if remote in options.fallback:
            options.fallback.remove(remote)
        self.remote_task = RemoteTask.new(options, remote)
        await self.begin()
