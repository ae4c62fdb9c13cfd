"""Posts a task's events to its webhooks: in order for each, and with none of them waiting for another.

The outbox keeps only a position for each webhook, and its activities read the events from the task's own history. It
sleeps until the task nudges it. A cancel is a nudge too: it is how Temporal tells a child that its parent has closed.
"""

import asyncio
import contextlib
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import FailureError

from ...contracts import names
from ...contracts.names import outbox_id
from ...contracts.outbox import (
    OutboxChange,
    OutboxState,
    PostInput,
    PostResult,
    SurveyResult,
    WebhookCursor,
    cursors_for,
)
from ...contracts.search_attributes import KEYWORDS
from ...protocol.errors import Refusal
from ...telemetry import webhooks as telemetry
from ..runtime.waiting import shielded, until

_FIRST_DELAY = 1.0
_LONGEST_DELAY = 300.0
_LONGEST_RETRY_AFTER = 3600.0
_LINGER_SECONDS = 60.0
_MAX_EVENTS = 2_000
_ACTIVITY_RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=30))


@workflow.defn(name=names.OUTBOX_WORKFLOW)
class OutboxWorkflow:
    @workflow.init
    def __init__(self, ledger: Any) -> None:
        self._ledger = OutboxState.model_validate(ledger)
        self._seen = SurveyResult()
        self._nudged = True
        self._close_noted = False
        self._doubts = 0
        self._recheck_at: datetime | None = None
        self._posting: dict[str, asyncio.Task[None]] = {}
        self._shown = _trouble(self._ledger)

    @workflow.run
    async def run(self, ledger: Any) -> None:
        if self._shown:  # A run that a bridge started again has the ledger of the last, but not its keywords.
            self._publish()
        await shielded(self._work())
        self._publish()
        if not self._finished():
            workflow.continue_as_new(self._ledger.to_dict())

    @workflow.signal(name=names.OUTBOX_WAKE_SIGNAL)
    def nudge(self, sequence: int) -> None:
        self._ledger.sequence = max(self._ledger.sequence, sequence)
        self._nudged = True

    @workflow.signal(name=names.OUTBOX_CHANGE_SIGNAL)
    def change(self, change: Any) -> None:
        with contextlib.suppress(Refusal):  # The bridge sees that the key is settled and the webhook is not there.
            self._ledger.take(OutboxChange.model_validate(change))
        self._nudged = True
        self._publish()

    async def _work(self) -> None:
        while True:
            for lane_id, posting in list(self._posting.items()):
                if posting.done():
                    self._posting.pop(lane_id).result()
            if self._finished() and self._ledger.settled:
                # A bridge that read the ledger before this change must find us running, or it would start from that.
                await until(self._has_news, _LINGER_SECONDS)
            if self._finished() or (self._full() and not self._posting):
                return
            if self._full():
                await until(self._posted)
            elif self._has_news():
                await self._survey()
            else:
                wait = self._start_posting()
                await until(lambda: self._has_news() or self._posted(), wait)

    def _full(self) -> bool:
        info = workflow.info()
        return info.get_current_history_length() > _MAX_EVENTS or info.is_continue_as_new_suggested()

    def _posted(self) -> bool:
        return any(posting.done() for posting in self._posting.values())

    def _has_news(self) -> bool:
        closed = workflow.cancellation_reason() is not None and not self._close_noted
        return self._nudged or closed or bool(self._recheck_at and self._recheck_at <= workflow.now())

    def _owed(self) -> dict[str, WebhookCursor]:
        lanes = self._ledger.lanes.items()
        return {lane_id: lane for lane_id, lane in lanes if lane.after < self._seen.sequence and not lane.gave_up}

    def _finished(self) -> bool:
        return self._seen.ended and not (self._has_news() or self._owed() or self._posting)

    async def _survey(self) -> None:
        ledger = self._ledger
        self._nudged, self._close_noted = False, workflow.cancellation_reason() is not None
        found = await workflow.execute_local_activity(
            names.SURVEY_ACTIVITY,
            ledger.task_id,
            start_to_close_timeout=timedelta(minutes=2),
            retry_policy=_ACTIVITY_RETRIES,
        )
        self._seen = SurveyResult.model_validate(found)
        self._plan_recheck()
        if self._seen.gone:
            for lane_id, lane in ledger.lanes.items():
                if lane.failures and not lane.gave_up:
                    self._give_up(lane_id, lane)
        else:
            self._match(self._seen.lanes if ledger.webhooks is None else cursors_for(ledger.webhooks))
        self._publish_if_changed()

    def _plan_recheck(self) -> None:
        """Only while no nudge can be counted on.

        A run may stall, or have no worker, before it has started its lookout. And a nudge comes before its
        entries if the task's workflow task was renewed between the two.
        """
        seen = self._seen
        if seen.ended or (seen.linked and seen.sequence >= self._ledger.sequence):
            self._doubts, self._recheck_at = 0, None
        else:
            self._recheck_at = workflow.now() + timedelta(seconds=_delay(self._doubts))
            self._doubts += 1

    def _match(self, current: dict[str, WebhookCursor]) -> None:
        lanes = self._ledger.lanes
        for lane_id in [each for each in lanes if each not in current and each != names.TEAM_WEBHOOK]:
            del lanes[lane_id]
        for lane_id, fresh in current.items():
            lane = lanes.setdefault(lane_id, fresh)
            if lane.set_at != fresh.set_at:
                lane.set_at, lane.after = fresh.set_at, max(lane.after, fresh.after)
                lane.revive()

    def _start_posting(self) -> float | None:
        """Returns the seconds until the next retry or recheck."""
        moments = [self._recheck_at] if self._recheck_at else []
        for lane_id, lane in self._owed().items():
            if lane_id in self._posting:
                continue
            if lane.retry_at and lane.retry_at > workflow.now():
                moments.append(lane.retry_at)
            else:
                self._posting[lane_id] = asyncio.create_task(self._post(lane_id, lane))
        return max((min(moments) - workflow.now()).total_seconds(), 0.001) if moments else None

    async def _post(self, lane_id: str, lane: WebhookCursor) -> None:
        ledger, known = self._ledger, self._seen.sequence
        webhook, set_at = (ledger.webhooks or {}).get(lane_id), lane.set_at
        result = await workflow.execute_activity(
            names.POST_ACTIVITY,
            PostInput(task_id=ledger.task_id, lane=lane_id, after=lane.after, webhook=webhook).to_dict(),
            start_to_close_timeout=timedelta(minutes=5),
            heartbeat_timeout=timedelta(seconds=10),
            retry_policy=_ACTIVITY_RETRIES,
        )
        posted = PostResult.model_validate(result)
        if posted.gone:
            # The survey finds which. A webhook that is set again before then is owed nothing from before.
            lane.after, self._nudged = max(lane.after, known), True
            return
        if posted.after > lane.after or not posted.error:
            lane.after = max(lane.after, posted.after)
            lane.revive()
        replaced = lane.set_at != set_at or (ledger.webhooks or {}).get(lane_id) is not webhook
        if posted.error and not replaced and ledger.lanes.get(lane_id) is lane:
            self._back_off(lane_id, lane, posted)
        self._publish_if_changed()

    def _back_off(self, lane_id: str, lane: WebhookCursor, posted: PostResult) -> None:
        now = workflow.now()
        lane.error, lane.failing_since = posted.error, lane.failing_since or now
        left = posted.retry_for - (now - lane.failing_since).total_seconds()
        if left <= 0:
            self._give_up(lane_id, lane)
            return
        # Spread out, so that a receiver that comes back is not met by every task at once.
        delay = _delay(lane.failures) * workflow.random().uniform(0.8, 1)
        delay = max(delay, min(posted.retry_after, _LONGEST_RETRY_AFTER))
        lane.failures += 1
        lane.retry_at = now + timedelta(seconds=min(delay, left))

    def _give_up(self, lane_id: str, lane: WebhookCursor) -> None:
        lane.gave_up, lane.retry_at = True, None
        if not workflow.unsafe.is_replaying():
            telemetry.gave_up(self._ledger.task_id, lane_id, lane.error)

    def _publish_if_changed(self) -> None:
        if _trouble(self._ledger) != self._shown:
            self._publish()

    def _publish(self) -> None:
        """For the console and the metrics. A healthy outbox does this once, as it closes."""
        self._shown = _trouble(self._ledger)
        workflow.upsert_memo({names.OUTBOX_MEMO: self._ledger.to_dict()})
        keywords = sorted({keyword for keyword, _ in self._shown.values()})
        if keywords != list(workflow.info().typed_search_attributes.get(KEYWORDS) or ()):
            workflow.upsert_search_attributes([KEYWORDS.value_set(keywords) if keywords else KEYWORDS.value_unset()])


def _delay(tries: int) -> float:
    return min(_FIRST_DELAY * 2.0 ** min(tries, 20), _LONGEST_DELAY)


def _trouble(ledger: OutboxState) -> dict[str, tuple[str, str]]:
    return {
        lane_id: (names.DEAD_KEYWORD if lane.gave_up else names.RETRYING_KEYWORD, lane.error)
        for lane_id, lane in ledger.lanes.items()
        if lane.error
    }


@workflow.defn(name=names.CLOSE_WATCHER_WORKFLOW)
class CloseWatcherWorkflow:
    """Passes on the close of a run that is not the outbox's parent. A workflow can be cancelled only once."""

    @workflow.run
    async def run(self, task_id: str) -> None:
        await shielded(self._watch(task_id))

    async def _watch(self, task_id: str) -> None:
        await until(lambda: workflow.cancellation_reason() is not None)
        with contextlib.suppress(FailureError):  # It has read the ending already, and finished.
            await workflow.get_external_workflow_handle(outbox_id(task_id)).signal(names.OUTBOX_WAKE_SIGNAL, 0)


OUTBOX_WORKFLOWS: list[type] = [OutboxWorkflow, CloseWatcherWorkflow]
