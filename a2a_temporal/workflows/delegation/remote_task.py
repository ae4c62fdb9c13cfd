"""The work as one remote has it: at most one remote task, and the journal's record of it."""

import asyncio
import contextlib
import uuid
from typing import Any, Literal

from pydantic import Field
from temporalio import workflow
from temporalio.exceptions import ActivityError, WorkflowAlreadyStartedError

from ...contracts import names
from ...contracts import remote as orders
from ...contracts.limits import batch_seconds
from ...contracts.remote import Fault, Report, Target
from ...contracts.remote_cursor import Position, advance, is_settled, state_of
from ...journal import entries as e
from ...journal.entries import Delegated
from ...journal.model import Record
from ...journal.states import FailureKind
from ...protocol.digests import digest
from ...protocol.parts import EXTENSION, Json
from ...protocol.states import ENDINGS, State
from ..runtime.run import current_run, side_queue
from ..runtime.waiting import until
from . import relaying, steps
from .options import Brief

_LONGEST_REPLY = 3_600.0
_SHORTEST_BATCH, _LONGEST_BATCH = 0.25, 60
_ARTIFACTS_A_SECOND = 40
_BEFORE_LOOKING = 3
"""Seconds that a cancel waits for the reply to a send, before it looks for the task in a listing."""
_BEFORE_GIVING_UP = 30
_CANCEL_ATTEMPTS = 5


class Placed(Record):
    """All that a placement knows."""

    call: Delegated
    target: Target
    position: Position
    turns: int = 0
    in_doubt: bool = False
    """The first message may have arrived, though no reply did."""
    task: Json | None = None
    message: Json | None = None
    flaw: str | None = None
    artifact_ids: dict[str, str] = Field(default_factory=dict)


class Placement:
    def __init__(self, brief: Brief, placed: Placed) -> None:
        self.placed = placed
        self._brief = brief
        self._run = current_run()
        self._watch: str | None = None
        self._replies = 0
        self._sending: asyncio.Task[Fault | None] | None = None
        self._stopping: asyncio.Task[None] | None = None
        self._late: asyncio.Task[None] | None = None

    @classmethod
    def new(cls, brief: Brief, remote: str) -> "Placement":
        run = current_run()
        run.placements += 1
        # Not the run id, which a reset changes: the same call must keep the same ids.
        seed = (workflow.info().original_execution_run_id, run.placements)
        shared = brief.context_id or brief.proposed_context_id
        context_id = shared or _uuid("context", *seed)
        target = Target(
            remote=remote,
            session=_uuid("session", context_id),
            message_id=_uuid("message", *seed),
            context_id=context_id,
            shared_context=bool(shared),
        )
        call = Delegated(id=digest("call", *seed)[:12], remote=remote)
        return cls(brief, Placed(call=call, target=target, position=Position(progressed_at=workflow.now())))

    @property
    def call(self) -> Delegated:
        return self.placed.call

    @property
    def ended(self) -> bool:
        return self.call.state in ENDINGS

    @property
    def asks(self) -> bool:
        prompt = self.placed.position.prompt
        return bool(prompt and not prompt.answered_at and not self.ended)

    def note(self, **changes: Any) -> None:
        changed = self.call.model_copy(update=changes)
        if changed != self.call:
            self.placed.call = changed
            if self._run.task:
                self._run.task.record(e.DelegationStep(delegation=changed))

    def order(self, content: Json) -> orders.Send:
        """The next message, with the ids that every attempt to send it will have."""
        placed, brief, live = self.placed, self._brief, self._run.task
        target, prompt = placed.target, placed.position.prompt if self.asks else None
        message: Json = content | {"messageId": target.message_id, "contextId": target.context_id}
        if target.task_id:
            placed.turns += 1
            message |= {"messageId": _uuid(target.message_id, placed.turns), "taskId": target.task_id}
        elif brief.reference_task_ids:
            message["referenceTaskIds"] = brief.reference_task_ids
        if prompt and prompt.question_id:
            message["metadata"] = message.get("metadata", {}) | {EXTENSION: {"questionId": prompt.question_id}}
        return orders.Send(
            target=target,
            message=message,
            metadata=brief.request_metadata(live.terms if live else None),
            accepted_output_modes=brief.accepted_output_modes,
            skill=brief.skill,
            answers=prompt,
            needs_context=bool(brief.context_id),
            idempotent=brief.idempotent,
            interrupted=placed.in_doubt and not target.task_id,
            patience=brief.lease or _LONGEST_REPLY,
        )

    async def send(self, order: orders.Send) -> Fault | None:
        """One attempt. It goes on if the waiter is cancelled, because its reply names the task to cancel."""
        if not order.target.task_id:
            self.note(attempts=self.call.attempts + 1)
        sending = self._sending = steps.spawn(self._send(order))
        await until(sending.done, self._brief.stale_after)
        if not sending.done():
            self.note(stale=True)
            await until(sending.done)
        return sending.result()

    async def settle_sending(self) -> None:
        if (sending := self._sending) and not sending.done():
            await until(sending.done)

    async def follow(self, *, aside: bool = False, wake: Literal["progress", "contact"] | None = None) -> Report:
        """Waits for the next news. `aside` is for while a person is being asked: it only polls, and never fails."""
        placed, brief, live = self.placed, self._brief, self._run.task
        limits = (None if self.call.stale else brief.stale_after, brief.lease)
        # The position is stored twice for each batch, and some remotes make a new artifact of every token.
        crowded = min(len(placed.position.artifacts) / _ARTIFACTS_A_SECOND, _LONGEST_BATCH)
        batch = max(_SHORTEST_BATCH, crowded, batch_seconds(workflow.info().get_current_history_length()))
        order = orders.Follow(
            target=placed.target,
            position=placed.position,
            relay_after=batch if live and self._relays and not live.recorder.full() else None,
            silence=None if aside else min(filter(None, limits), default=None),
            wake=wake or ("progress" if self.call.stale else None),
            max_attempts=None if aside else brief.max_attempts,
            watch=self._watch,
        )
        self._watch, replies, start = None, self._replies, placed.position
        following = steps.start(names.FOLLOW_ACTIVITY, order, f"follow {self.call.remote}")
        try:
            await until(lambda: following.done() or replies != self._replies)
        finally:
            following.cancel()
        if replies != self._replies or placed.position is not start:
            return Report()  # A follow-up has moved the position that this set out from.
        report = Report.model_validate(following.result())
        self._take(report)
        self._watch = report.watch
        return report

    async def move_on(self) -> None:
        """Returns when the remote's open question is no longer open."""
        prompt = self.placed.position.prompt
        while self.asks and self.placed.position.prompt == prompt:
            await self.follow(aside=True)

    def renew(self) -> None:
        self.placed.position.progressed_at = workflow.now()

    async def call_off(self) -> None:
        """Cancels the remote task, if there may be one. Once begun, that goes on even if the waiter is cancelled."""
        stopping = self._stopping = self._stopping or steps.spawn(self._call_off())
        await until(stopping.done)
        stopping.result()

    async def abandon(self) -> None:
        """The work goes elsewhere. What this remote still delivers is recorded and not used."""
        await self.call_off()
        if live := self._run.task:
            relaying.retract(live, self.placed.artifact_ids)
            if self.call.task_id and not self.ended and self.call.cancel:
                self._late = steps.spawn(self._await_late_result())

    @property
    def _relays(self) -> bool:
        return self._brief.relay and not self._stopping

    async def _send(self, order: orders.Send) -> Fault | None:
        placed = self.placed
        report = Report.model_validate(await steps.start(names.SEND_ACTIVITY, order, f"send to {self.call.remote}"))
        if report.fault:
            arrived = report.fault.in_doubt or report.fault.kind is FailureKind.INVALID_RESULT
            placed.in_doubt |= arrived and not order.target.task_id
            self.note(stale=False)
            return report.fault
        self._replies += 1
        self._watch = None
        self.renew()
        if order.answers and placed.position.prompt == order.answers:
            placed.position.prompt = order.answers.model_copy(update={"answered_at": workflow.now()})
        if report.task and order.target.task_id not in (None, report.task["id"]):
            # Some remotes make a new task in the same context for every message.
            placed.position, placed.artifact_ids = Position(progressed_at=workflow.now()), {}
            self._take(report)
        # The reply to a follow-up may be older than what was followed meanwhile.
        elif not (order.target.task_id and report.task) or is_settled(placed.position, report.task, workflow.now()):
            self._take(report)
        self.note(stale=False)
        return None

    def _take(self, report: Report) -> None:
        placed, live = self.placed, self._run.task
        if self.ended:
            return
        placed.flaw = report.flaw
        if reply := report.message:
            placed.message = reply
            placed.target = placed.target.model_copy(update=_context_of(reply))
            self.note(context_id=placed.target.context_id, state=State.COMPLETED, stale=False, sha256=report.sha256)
        elif task := report.task:
            relays = bool(live and self._relays)
            news = report.news or advance(placed.position, task, workflow.now(), relay=relays, closed=frozenset())
            stale = self.call.stale and news.position.pulse == placed.position.pulse
            placed.task, placed.position = task, news.position
            placed.target = placed.target.model_copy(update={"task_id": task["id"]} | _context_of(task))
            self.note(
                task_id=task["id"],
                context_id=placed.target.context_id,
                state=state_of(task),
                stale=stale,
                sha256=report.sha256,
            )
            if live and relays:
                relaying.relay(live, self.call, task, news, placed.artifact_ids)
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
                self.placed.in_doubt = True
                sending.cancel()
            if self.call.cancel in ("confirmed", "refused"):
                return
        if self.ended or not (self.call.task_id or self.placed.in_doubt):
            self.note(cancel="refused" if self.ended and self.call.cancel else None)
            return
        await self._cancel()

    async def _cancel(self) -> None:
        self.note(cancel="requested")
        summary = f"cancel at {self.call.remote}"
        try:
            plain = await steps.start(
                names.CANCEL_REMOTE_ACTIVITY, self.placed.target, summary, max_attempts=_CANCEL_ATTEMPTS
            )
        except ActivityError:
            self.note(cancel="unconfirmed")
            await cancel_later(self.placed.target)
            return
        report = Report.model_validate(plain)
        self._take(report)
        self.note(cancel=report.cancel)

    async def _await_late_result(self) -> None:
        while not self.ended:
            await self.follow(aside=True)


def _context_of(reply: Json) -> Json:
    return {"context_id": reply["contextId"]} if reply.get("contextId") else {}


def _uuid(*values: Any) -> str:
    return str(uuid.UUID(digest(*values)[:32], version=4))


async def cancel_later(target: Target) -> None:
    with contextlib.suppress(WorkflowAlreadyStartedError):  # An earlier try has handed it over.
        child = await workflow.start_child_workflow(
            names.LATE_CANCEL_WORKFLOW,
            target.plain(),
            id=f"a2a-cancel-{digest(target.message_id, target.task_id)[:32]}",
            task_queue=side_queue(),
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
            static_summary="Cancels the task of a remote that was out of reach",
        )
        child.add_done_callback(steps.unreported)
