"""Drives one call to a remote agent: retries, questions, leases, and the decisions that people take when those fail.

Who calls whom
--------------
`RemoteAgent.call` makes the first three of these, and each calls only the next:

    Delegation            The author's handle. It applies the call's timeout, and cancels the remote on any failure.
    DelegationController  Decides what to do next: send again, ask someone, or give the work to another remote.
    RemoteTask            One task on one remote. It starts the activities, and writes what they find to the journal.
    activities/remote     The I/O: send, follow and cancel. A remote's fault is a result, `CallFault`, not an error.

What the remote's replies mean is decided in the activities, by contracts/reading. So is how a call waits, whether on
a stream, by polling or for a push: activities/remote/following/attempt.py explains that.

A call has one `RemoteTask` at a time. When the work moves, a new one with new ids starts from the first message.

The states of a call
--------------------
No field holds the state. It follows from what the `RemoteTask` knows.

    State      Known by                  Method             Leads to
    sending    no task id yet            begin              any state below
    working    a task id                 advance            asking, deciding, over; sending, if the work moves
    asking     `question` is set         answer             working; deciding, if the answer cannot be delivered
    deciding   a fault outlasts retries  _request_decision  the same step again, another remote, a result, a failure
    over       `over` is true            check_ending       the result, or `RemoteTaskFailed`

A workflow that is no A2A task has nobody to decide, so it raises instead.

The races
---------
A reply is lost. The message may have arrived: it is "in doubt". Its ids derive from the run, so each attempt has the
same ones. If the remote drops duplicates, or the call is `idempotent`, it is sent again. Otherwise the activity looks
for it: a first message by listing its context, a later one in the task's history. Finding nothing proves nothing, so
then only a person's decision sends it again. A 503 is different: the message is looked for, and sent again if it is
not found, unless the remote has `unknown_after_503`.

The remote forgets the task, as after a restart. If following finds that out, an `idempotent` call starts anew on the
same remote, until it has happened `max_attempts` times. Otherwise a decision is requested, and a retry starts anew.

A worker dies. Its heartbeats stop, and Temporal runs the activity again. A second attempt to send cannot know how far
the first got, and treats the message as in doubt. Following only reads, and reports the difference between the remote
task and a `RemoteCursor` that is in our history, so it repeats nothing.

A worker freezes, and wakes after its attempt is over. It checks its lease before it writes (activities/heartbeats.py).
If it had written already, the task that it made is canceled unless this workflow took it (activities/remote/strays.py).

A cancel comes during a send. The send goes on, because its reply names the task to cancel. If the reply takes over
three seconds, the task is looked for in a listing; after thirty more the send is given up, and it is looked for again.
If the remote stays out of reach, `LateCancelWorkflow` goes on trying for a day, even after this run has closed.

A question closes while its answer is on the way. The remote is polled while a person is asked, and our question is
withdrawn if the remote's closes. The answer is sent only if the same question is still open, with that question's id
if it has one. If the remote refuses it, the activity reads the task, and a question that has closed is no fault.

A lease runs out. The remote has shown no progress for `lease` seconds, but may still be working. With a `fallback`, it
is asked to cancel, its relayed artifacts are retracted, and the work moves; a result that still comes is recorded and
not used. Without one a decision is requested, and the request is withdrawn if the remote makes progress first.
With a `fallback`, the work also moves if the remote has not taken the message within the lease.

An example
----------
`await RemoteAgent("fraud").call(claim)`, where the remote does not drop duplicates:

1. `begin` sends the claim, and the connection breaks. The activity lists the context, finds task T, and returns it.
2. `advance` follows T until it asks "Which card?".
3. `answer` puts that question to our own caller, and sends their reply to T.
4. `advance` follows T until it completes. `Delegation.result` checks its artifacts and returns the value.
"""

from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from math import inf
from typing import Any

from temporalio import workflow

from ...contracts.reading.questions import write_answer
from ...contracts.reading.results import chosen
from ...contracts.remote import CallFault, ChooseInput, backoff
from ...contracts.remote_cursor import extension_of
from ...exceptions import RemoteTaskFailed
from ...journal import entries as e
from ...journal.callers import OPERATORS, Caller
from ...journal.decisions import DecisionAnswer
from ...journal.states import FailureKind
from ...protocol.errors import Refusal
from ...protocol.parts import Json, Message, Part, text_of
from ...protocol.states import State
from ..runtime.questions import Answer, QuestionOptions
from ..runtime.run import current_run
from ..runtime.waiting import until
from . import steps
from .messages import RawMessage, RemoteQuestion, answer_from, content_of, question_of
from .options import CallOptions
from .remote_task import RemoteTask

OnQuestion = Callable[[RemoteQuestion], Awaitable[Any]]
_Recovery = Callable[[], Coroutine[Any, Any, object]]

_MAX_REASON = 2_000


class DelegationController:
    """Decides each next step of one call. It outlives the `RemoteTask` when the work moves to another remote."""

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
        self._first_sends = 0
        self._times_lost = 0
        self._refusal: str | None = None

    @property
    def over(self) -> bool:
        return bool(self.supplied) or self.remote_task.ended

    @property
    def question(self) -> RemoteQuestion | None:
        known = self.remote_task.known
        if self.over or not self.remote_task.asks or not known.task:
            return None
        return question_of(known.call.remote, known.task, self.remote_task.reading)

    def failure(self, kind: FailureKind, reason: str, *, shown: bool = False) -> RemoteTaskFailed:
        call = self.remote_task.call
        reason = reason[:_MAX_REASON]
        return RemoteTaskFailed(call.remote, kind, reason, state=call.state, task_id=call.task_id, shown=shown)

    def check_ending(self) -> None:
        """Raises `RemoteTaskFailed` if the call is over and has no result."""
        state = self.remote_task.call.state
        task = self.remote_task.known.task
        if self.supplied or state is State.COMPLETED or not task:
            return
        timed_out = extension_of(task, "failure").get("kind") == FailureKind.TIMEOUT
        kind = FailureKind.TIMEOUT if timed_out else FailureKind.EXECUTION
        parts = [part for parts in chosen(task, self.remote_task.reading) for part in parts]
        said = text_of(parts) or f"The remote task is {state}."
        raise self.failure(FailureKind.REJECTED if state is State.REJECTED else kind, said, shown=self.options.relay)

    async def begin(self) -> None:
        """Sends the call's first message."""
        self._first_sends += 1
        try:
            refusal = await self.deliver(self.options.content)
        finally:
            self._first_sends -= 1
        if refusal:
            shown = self.options.relay and refusal.kind is FailureKind.REJECTED
            raise self.failure(refusal.kind, refusal.text, shown=shown)

    async def follow_up(self, content: Json, metadata: Json | None = None) -> CallFault | None:
        """Sends a later message. If it answers a question, it goes in the form that the remote takes."""
        try:
            parts = write_answer(self.remote_task.reading.requests if self.question else None, content["parts"])
        except Refusal as refusal:
            return CallFault(kind=FailureKind.REJECTED, text=refusal.message)
        return await self.deliver(content | {"parts": parts}, metadata)

    async def deliver(self, content: Json, metadata: Json | None = None) -> CallFault | None:
        """Sends one message, as often as is safe. Returns the remote's refusal, if it refuses."""
        options, remote_task = self.options, self.remote_task
        await remote_task.until_sent()
        request = remote_task.next_message(content, metadata or {})
        attempts = 0
        began = workflow.now()
        while fault := await remote_task.send(request):
            attempts += 1
            request.in_doubt |= fault.in_doubt
            request.interrupted = fault.interrupted
            request.unavailable = request.unavailable or fault.unavailable
            if not (fault.retryable or fault.in_doubt or fault.lost):
                return fault
            again = fault.retryable and attempts < options.max_attempts
            pause = backoff(attempts, fault.retry_after, workflow.random().random()) if again else 0
            # A remote that does not take the message within the lease is as silent as one that took it.
            lease = options.lease if options.lease and options.fallback else inf
            left = lease - (workflow.now() - began).total_seconds()
            if pause > 0 and left > 0:
                await until(lambda: False, max(min(pause, left), 0.001))
            if left <= pause:
                await self._move_to(options.fallback[0], FailureKind.TIMEOUT)
                break
            if again:
                continue
            fault.attempts = attempts
            attempts = 0
            request.interrupted = False
            # Only a task that exists can show by itself that the message arrived after all.
            recovery = remote_task.until_question_closes if request.answers and not fault.lost else None
            undelivered = not (request.in_doubt or fault.lost)
            if not await self._request_decision(fault, undelivered=undelivered, recovery=recovery):
                break
        return None

    async def advance(self) -> None:
        """Waits for the next change of the remote task, and deals with silence and faults."""
        options, remote_task = self.options, self.remote_task
        await remote_task.until_sent()
        if self.over or self.question:
            return
        if not remote_task.call.task_id:
            # The work is on its way to another remote, or was when the wait that took it there was cancelled.
            await (until(lambda: not self._first_sends) if self._first_sends else self.begin())
            return
        result = await remote_task.follow()
        if remote_task is not self.remote_task:
            return
        fault = result.fault
        if fault:
            if fault.kind in (FailureKind.INVALID_RESULT, FailureKind.LIMIT) and not fault.retryable:
                raise self.failure(fault.kind, fault.text)
            self._times_lost += fault.lost
            if fault.lost and options.idempotent and self._times_lost < options.max_attempts:
                await self._move_to(self.remote_task.call.remote, fault.kind)
            else:
                answers_again = partial(remote_task.follow, poll_only=True, wake="contact")
                await self._request_decision(fault, recovery=answers_again)
        elif options.lease and result.silent is not None and result.silent >= options.lease:
            if options.fallback:
                await self._move_to(options.fallback[0], FailureKind.TIMEOUT)
                return
            text = f"No sign of progress within the lease of {options.lease:g} s."
            progresses = partial(remote_task.follow, poll_only=True, wake="progress")
            await self._request_decision(CallFault(kind=FailureKind.TIMEOUT, text=text), recovery=progresses)
            remote_task.renew_lease()

    async def answer(self, question: RemoteQuestion) -> None:
        """Gets an answer and passes it down, unless the remote goes on without one."""
        remote_task = self.remote_task
        prompt = remote_task.known.cursor.prompt
        answer = await steps.race(self._ask(question), remote_task.until_question_closes())
        self._refusal = None
        if not answer or not remote_task.asks or remote_task.known.cursor.prompt != prompt:
            return
        [given] = answer
        refusal = await self.follow_up(content_of(given), dict(given.metadata) if isinstance(given, RawMessage) else {})
        if refusal:
            if self._on_question or refusal.kind not in (FailureKind.REJECTED, FailureKind.AUTHENTICATION):
                raise self.failure(refusal.kind, refusal.text)
            self._refusal = refusal.text

    async def _ask(self, question: RemoteQuestion) -> Any:
        if self._on_question:
            return await self._on_question(question)
        if not self._run.task:
            reason = f"It asks a question, and this workflow has no caller to ask. Pass on_question. {question.text}"
            raise self.failure(FailureKind.EXECUTION, reason)
        refused: list[Part] = [{"text": f"The answer was not accepted. {self._refusal}"}] if self._refusal else []
        requests = self.remote_task.reading.requests

        def read(message: Message, _: Caller) -> RawMessage:
            write_answer(requests, message["parts"])  # What the remote would not take must not use up the question.
            return answer_from(message)

        options = QuestionOptions(
            parts=refused + question.parts,
            metadata=question.metadata,
            extensions=question.extensions,
            read=read,
            purpose="auth" if question.state is State.AUTH_REQUIRED else "input",
            schema=question.schema,
            assignee=self.options.assignee,
        )
        return (await self._run.task.questions.ask(options)).value

    async def _request_decision(
        self, fault: CallFault, *, undelivered: bool = False, recovery: _Recovery | None = None
    ) -> bool:
        """Requests a decision and carries it out. True means "try again". If `recovery` returns first, False."""
        remote_task = self.remote_task
        deciding = self._ask_for_decision(fault, undelivered)
        if recovery and self._run.task:
            raced = await steps.race(deciding, recovery())
        else:
            raced = (await deciding,)
        if not raced:
            return False
        choice = raced[0].value
        by = raced[0].by
        if choice.action == "fail":
            given_up = self.failure(fault.kind, f"{fault.text} Given up by {by}. {choice.reason or ''}".strip())
            given_up.public = f"The call to '{remote_task.call.remote}' was given up by {by}."
            raise given_up
        if choice.action == "result":
            remote_task.record(failure=fault.kind)
            await remote_task.abandon()
            self.supplied = (choice.result,)
        elif choice.action == "reassign" or fault.lost:
            await self._move_to(choice.remote or remote_task.call.remote, fault.kind)
        else:
            return True
        return False

    async def _ask_for_decision(self, fault: CallFault, undelivered: bool) -> Answer[DecisionAnswer]:
        if not self._run.task:
            raise self.failure(fault.kind, fault.text)
        options = self.options
        remote = self.remote_task.call.remote
        configured = (await steps.choose(ChooseInput(), "list remotes")).names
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
            delegation_id=self.remote_task.call.id,
        )
        return await self._run.task.questions.decide(escalation, Any if self._returns is None else self._returns)

    async def _move_to(self, remote: str, why: FailureKind) -> None:
        """Cancels the current remote task and starts a new one on `remote`, from the first message."""
        options = self.options
        old = self.remote_task
        old.record(failure=why)
        await old.abandon()
        if remote != old.call.remote:  # These ids mean nothing to another remote.
            options.context_id, options.reference_task_ids = None, []
        if remote in options.fallback:
            options.fallback.remove(remote)
        self.remote_task = RemoteTask.new(options, remote)
        await self.begin()
