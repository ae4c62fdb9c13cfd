"""The work as one remote has it: at most one remote task, and the journal's record of it."""

import asyncio
import contextlib
import uuid
from typing import Any, Literal

from pydantic import Field
from temporalio import workflow
from temporalio.exceptions import ActivityError, WorkflowAlreadyStartedError

from ...contracts import names
from ...contracts.limits import batch_seconds
from ...contracts.remote import CallFault, FollowInput, RemoteAddress, RemoteResult, SendInput
from ...contracts.remote_cursor import RemoteCursor, advance, is_settled, state_of
from ...journal import entries as e
from ...journal.entries import DelegationRecord
from ...journal.model import JsonModel
from ...journal.states import FailureKind
from ...protocol.digests import digest
from ...protocol.parts import EXTENSION, Json
from ...protocol.states import ENDINGS, State
from ..runtime.run import current_run, side_queue
from ..runtime.waiting import until
from . import relaying, steps
from .options import CallOptions

_LONGEST_REPLY = 3_600.0
_SHORTEST_BATCH, _LONGEST_BATCH = 0.25, 60
_ARTIFACTS_A_SECOND = 40
_BEFORE_LOOKING = 3
"""Seconds that a cancel waits for the reply to a send, before it looks for the task in a listing."""
_BEFORE_GIVING_UP = 30
_CANCEL_ATTEMPTS = 5


class RemoteTaskState(JsonModel):
    """All that a placement knows."""

    call: DelegationRecord
    target: RemoteAddress
    cursor: RemoteCursor = Field(alias="position")
    turns: int = 0
    in_doubt: bool = False
    """The first message may have arrived, though no reply did."""
    task: Json | None = None
    message: Json | None = None
    flaw: str | None = None
    artifact_ids: dict[str, str] = Field(default_factory=dict)


class RemoteTask:
    def __init__(self, options: CallOptions, known: RemoteTaskState) -> None:
        self.known = known
        self._options = options
        self._run = current_run()
        self._watch: str | None = None
        self._replies = 0
        self._sending: asyncio.Task[CallFault | None] | None = None
        self._stopping: asyncio.Task[None] | None = None
        self._late: asyncio.Task[None] | None = None

    @classmethod
    def new(cls, options: CallOptions, remote: str) -> "RemoteTask":
        run = current_run()
        run.remote_tasks_started += 1
        # Not the run id, which a reset changes: the same call must keep the same ids.
        seed = (workflow.info().original_execution_run_id, run.remote_tasks_started)
        shared = options.context_id or options.proposed_context_id
        context_id = shared or _uuid("context", *seed)
        target = RemoteAddress(
            remote=remote,
            session=_uuid("session", context_id),
            message_id=_uuid("message", *seed),
            context_id=context_id,
            shared_context=bool(shared),
        )
        call = DelegationRecord(id=digest("call", *seed)[:12], remote=remote)
        return cls(
            options, RemoteTaskState(call=call, target=target, cursor=RemoteCursor(progressed_at=workflow.now()))
        )

    @property
    def call(self) -> DelegationRecord:
        return self.known.call

    @property
    def ended(self) -> bool:
        return self.call.state in ENDINGS

    @property
    def asks(self) -> bool:
        prompt = self.known.cursor.prompt
        return bool(prompt and not prompt.answered_at and not self.ended)

    def note(self, **changes: Any) -> None:
        changed = self.call.model_copy(update=changes)
        if changed != self.call:
            self.known.call = changed
            if self._run.task:
                self._run.task.record(e.DelegationStep(delegation=changed))

    def next_message(self, content: Json) -> SendInput:
        """The next message, with the ids that every attempt to send it will have."""
        known, options, runtime = self.known, self._options, self._run.task
        target, prompt = known.target, known.cursor.prompt if self.asks else None
        message: Json = content | {"messageId": target.message_id, "contextId": target.context_id}
        if target.task_id:
            known.turns += 1
            message |= {"messageId": _uuid(target.message_id, known.turns), "taskId": target.task_id}
        elif options.reference_task_ids:
            message["referenceTaskIds"] = options.reference_task_ids
        if prompt and prompt.question_id:
            message["metadata"] = message.get("metadata", {}) | {EXTENSION: {"questionId": prompt.question_id}}
        return SendInput(
            target=target,
            message=message,
            metadata=options.request_metadata(runtime.origin if runtime else None),
            accepted_output_modes=options.accepted_output_modes,
            skill=options.skill,
            answers=prompt,
            needs_context=bool(options.context_id),
            idempotent=options.idempotent,
            interrupted=known.in_doubt and not target.task_id,
            patience=options.lease or _LONGEST_REPLY,
        )

    async def send(self, request: SendInput) -> CallFault | None:
        """One attempt. It goes on if the waiter is cancelled, because its reply names the task to cancel."""
        if not request.target.task_id:
            self.note(attempts=self.call.attempts + 1)
        sending = self._sending = steps.spawn(self._send(request))
        await until(sending.done, self._options.stale_after)
        if not sending.done():
            self.note(stale=True)
            await until(sending.done)
        return sending.result()

    async def settle_sending(self) -> None:
        if (sending := self._sending) and not sending.done():
            await until(sending.done)

    async def follow(self, *, aside: bool = False, wake: Literal["progress", "contact"] | None = None) -> RemoteResult:
        """Waits for the next news. `aside` is for while a person is being asked: it only polls, and never fails."""
        known, options, runtime = self.known, self._options, self._run.task
        limits = (None if self.call.stale else options.stale_after, options.lease)
        # The position is stored twice for each batch, and some remotes make a new artifact of every token.
        crowded = min(len(known.cursor.artifacts) / _ARTIFACTS_A_SECOND, _LONGEST_BATCH)
        batch = max(_SHORTEST_BATCH, crowded, batch_seconds(workflow.info().get_current_history_length()))
        request = FollowInput(
            target=known.target,
            cursor=known.cursor,
            relay_after=batch if runtime and self._relays and not runtime.journal.full() else None,
            silence=None if aside else min(filter(None, limits), default=None),
            wake=wake or ("progress" if self.call.stale else None),
            max_attempts=None if aside else options.max_attempts,
            watch=self._watch,
        )
        self._watch, replies, start = None, self._replies, known.cursor
        following = steps.start(names.FOLLOW_ACTIVITY, request, f"follow {self.call.remote}")
        try:
            await until(lambda: following.done() or replies != self._replies)
        finally:
            following.cancel()
        if replies != self._replies or known.cursor is not start:
            return RemoteResult()  # A follow-up has moved the position that this set out from.
        report = RemoteResult.model_validate(following.result())
        self._take(report)
        self._watch = report.watch
        return report

    async def move_on(self) -> None:
        """Returns when the remote's open question is no longer open."""
        prompt = self.known.cursor.prompt
        while self.asks and self.known.cursor.prompt == prompt:
            await self.follow(aside=True)

    def renew(self) -> None:
        self.known.cursor.progressed_at = workflow.now()

    async def call_off(self) -> None:
        """Cancels the remote task, if there may be one. Once begun, that goes on even if the waiter is cancelled."""
        stopping = self._stopping = self._stopping or steps.spawn(self._call_off())
        await until(stopping.done)
        stopping.result()

    async def abandon(self) -> None:
        """The work goes elsewhere. What this remote still delivers is recorded and not used."""
        await self.call_off()
        if runtime := self._run.task:
            relaying.retract(runtime, self.known.artifact_ids)
            if self.call.task_id and not self.ended and self.call.cancel:
                self._late = steps.spawn(self._await_late_result())

    @property
    def _relays(self) -> bool:
        return self._options.relay and not self._stopping

    async def _send(self, request: SendInput) -> CallFault | None:
        known = self.known
        report = RemoteResult.model_validate(
            await steps.start(names.SEND_ACTIVITY, request, f"send to {self.call.remote}")
        )
        if report.fault:
            arrived = report.fault.in_doubt or report.fault.kind is FailureKind.INVALID_RESULT
            known.in_doubt |= arrived and not request.target.task_id
            self.note(stale=False)
            return report.fault
        self._replies += 1
        self._watch = None
        self.renew()
        if request.answers and known.cursor.prompt == request.answers:
            known.cursor.prompt = request.answers.model_copy(update={"answered_at": workflow.now()})
        if report.task and request.target.task_id not in (None, report.task["id"]):
            # Some remotes make a new task in the same context for every message.
            known.cursor, known.artifact_ids = RemoteCursor(progressed_at=workflow.now()), {}
            self._take(report)
        # The reply to a follow-up may be older than what was followed meanwhile.
        elif not (request.target.task_id and report.task) or is_settled(known.cursor, report.task, workflow.now()):
            self._take(report)
        self.note(stale=False)
        return None

    def _take(self, report: RemoteResult) -> None:
        known, runtime = self.known, self._run.task
        if self.ended:
            return
        known.flaw = report.flaw
        if reply := report.message:
            known.message = reply
            known.target = known.target.model_copy(update=_context_of(reply))
            self.note(context_id=known.target.context_id, state=State.COMPLETED, stale=False, sha256=report.sha256)
        elif task := report.task:
            relays = bool(runtime and self._relays)
            news = report.news or advance(known.cursor, task, workflow.now(), relay=relays, closed=frozenset())
            stale = self.call.stale and news.cursor.pulse == known.cursor.pulse
            known.task, known.cursor = task, news.cursor
            known.target = known.target.model_copy(update={"task_id": task["id"]} | _context_of(task))
            self.note(
                task_id=task["id"],
                context_id=known.target.context_id,
                state=state_of(task),
                stale=stale,
                sha256=report.sha256,
            )
            if runtime and relays:
                relaying.relay(runtime, self.call, task, news, known.artifact_ids)
        if report.silent is not None:
            self.note(stale=True)

    async def _call_off(self) -> None:
        sending = self._sending
        if sending and not sending.done() and not self.call.task_id:
            self.note(cancel="requested")
            await until(sending.done, _BEFORE_LOOKING)
            if not sending.done():
                await self._cancel()
            if not self.call.task_id:
                await until(sending.done, _BEFORE_GIVING_UP)
            if not sending.done():
                self.known.in_doubt = True
                sending.cancel()
            if self.call.cancel in ("confirmed", "refused"):
                return
        if self.ended or not (self.call.task_id or self.known.in_doubt):
            self.note(cancel="refused" if self.ended and self.call.cancel else None)
            return
        await self._cancel()

    async def _cancel(self) -> None:
        self.note(cancel="requested")
        summary = f"cancel at {self.call.remote}"
        try:
            plain = await steps.start(
                names.CANCEL_REMOTE_ACTIVITY, self.known.target, summary, max_attempts=_CANCEL_ATTEMPTS
            )
        except ActivityError:
            self.note(cancel="unconfirmed")
            await cancel_later(self.known.target)
            return
        report = RemoteResult.model_validate(plain)
        self._take(report)
        self.note(cancel=report.cancel)

    async def _await_late_result(self) -> None:
        while not self.ended:
            await self.follow(aside=True)


def _context_of(reply: Json) -> Json:
    return {"context_id": reply["contextId"]} if reply.get("contextId") else {}


def _uuid(*values: Any) -> str:
    return str(uuid.UUID(digest(*values)[:32], version=4))


async def cancel_later(target: RemoteAddress) -> None:
    with contextlib.suppress(WorkflowAlreadyStartedError):  # An earlier try has handed it over.
        child = await workflow.start_child_workflow(
            names.LATE_CANCEL_WORKFLOW,
            target.to_dict(),
            id=f"a2a-cancel-{digest(target.message_id, target.task_id)[:32]}",
            task_queue=side_queue(),
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
            static_summary="Cancels the task of a remote that was out of reach",
        )
        child.add_done_callback(steps.unreported)
