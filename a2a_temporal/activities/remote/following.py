"""One attempt of the follow activity. It only ever reads.

When there is nothing to report, the attempt fails on purpose and names the delay before the next. Temporal keeps that
timer outside the history, so a wait of any length adds no event and holds no slot between looks.
"""

import asyncio
import contextlib
import random
from datetime import UTC, datetime, timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from ...contracts import names
from ...contracts.remote import CallFault, FollowInput, RemoteResult, backoff
from ...contracts.remote_cursor import advance, is_settled, outline, progress_fingerprint, state_of
from ...journal.model import JsonModel, Moment
from ...protocol.parts import Json
from ...protocol.states import State
from .client import RemoteClient
from .watcher import IdleWatchers, RemoteTaskWatcher

_TICK = 0.25
_SHORTEST_POLL, _LONGEST_POLL = 1.0, 60.0


class FollowHeartbeat(JsonModel):
    """What one attempt hands to the next, as heartbeat details."""

    pulse: str
    progressed_at: Moment
    faults: int = 0


class FollowAttempt:
    def __init__(self, request: FollowInput, idle_watchers: IdleWatchers) -> None:
        info, cursor = activity.info(), request.cursor
        self._request = request
        self._idle_watchers = idle_watchers
        self._scheduled = info.scheduled_time
        self.notes = FollowHeartbeat(pulse=cursor.pulse, progressed_at=cursor.progressed_at)
        if info.heartbeat_details:
            self.notes = FollowHeartbeat.model_validate(info.heartbeat_details[0])

    async def run(self, wire: RemoteClient) -> RemoteResult:
        request = self._request
        assert request.target.task_id
        watch = self._idle_watchers.take(request.watch)
        try:
            task = watch.task if watch else await wire.get(request.target.task_id)
            self.notes.faults, version = 0, -1
            while True:
                if is_settled(request.cursor, task, _now()):
                    return RemoteResult(task=task)
                if not watch or watch.version != version:
                    self._note(task)
                holds = self._holds(wire)
                # A change is left to gather company for a moment, unless this attempt is about to end.
                if not holds or (watch and self._is_due(task) and (watch.version != version or self._is_silent())):
                    version = watch.version if watch else version
                    if report := self._report(task, frozenset(watch.closed if watch else ())):
                        if watch:
                            report.watch, watch = self._idle_watchers.keep(watch), None
                        return report
                if not holds:
                    raise self._later(f"'{request.target.remote}' has no news.", self._poll_interval())
                watch = watch or RemoteTaskWatcher(wire, task)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(watch.halted.wait(), _TICK)
                watch.halted.clear()
                watch.check()
                task = watch.task
        finally:
            if watch:
                watch.close()

    def failed(self, fault: CallFault) -> RemoteResult:
        """Reports the fault once it is final, and until then has the activity tried again."""
        request, notes = self._request, self.notes
        notes.faults += 1
        # A task that was just made may not have reached the replica that was asked.
        passing = fault.retryable or fault.lost
        if request.max_attempts is not None and (notes.faults >= request.max_attempts or not passing):
            return RemoteResult(fault=fault.model_copy(update={"attempts": notes.faults, "in_doubt": False}))
        if self._is_silent():
            return RemoteResult(silent=self._silent())
        raise self._later(fault.text, backoff(notes.faults, fault.retry_after, random.random()), fault.retry_after)

    def _note(self, task: Json) -> None:
        if (pulse := progress_fingerprint(task)) != self.notes.pulse:
            self.notes.pulse, self.notes.progressed_at = pulse, _now()

    def _holds(self, wire: RemoteClient) -> bool:
        """Whether to stay with the task, in an activity slot, or to leave and look again later."""
        request = self._request
        if request.max_attempts is None or activity.is_worker_shutdown():
            return False
        since = max(self._scheduled, self.notes.progressed_at) if wire.streams else self._scheduled
        return (_now() - since).total_seconds() < wire.connection.settings.quiet_after

    def _is_due(self, task: Json) -> bool:
        request = self._request
        gathered = (_now() - self._scheduled).total_seconds() >= (request.relay_after or 0)
        return gathered or self._has_moved(task) or self._is_silent()

    def _has_moved(self, task: Json) -> bool:
        """A stream and a store, or two replicas, can disagree on whether work has begun for as long as it lasts."""
        was, state = self._request.cursor.state, state_of(task)
        return state is not was and (was, state) != (State.WORKING, State.SUBMITTED)

    def _report(self, task: Json, closed: frozenset[str]) -> RemoteResult | None:
        request, known = self._request, self._request.cursor
        news = advance(known, task, _now(), relay=request.relay_after is not None, closed=closed)
        news.cursor.progressed_at = self.notes.progressed_at
        woken = request.wake == "contact" or (request.wake == "progress" and news.cursor.pulse != known.pulse)
        changed = self._has_moved(task) or news.status or news.chunks or news.retracted
        silent = self._is_silent()
        if not (woken or changed or silent):
            return None
        return RemoteResult(task=outline(task), news=news, silent=self._silent() if silent else None)

    def _silent(self) -> float:
        return (_now() - self.notes.progressed_at).total_seconds()

    def _is_silent(self) -> bool:
        return self._request.silence is not None and self._silent() >= self._request.silence

    def _poll_interval(self) -> float:
        if activity.is_worker_shutdown():
            return _SHORTEST_POLL
        waited = (_now() - self._scheduled).total_seconds()
        return min(max(waited / 10, _SHORTEST_POLL), _LONGEST_POLL) * random.uniform(0.9, 1.1)

    def _later(self, why: str, delay: float, not_before: float | None = None) -> ApplicationError:
        if self._request.silence is not None and not not_before:
            delay = min(delay, max(self._request.silence - self._silent(), 0.05))
        activity.heartbeat(self.notes.to_dict())
        return ApplicationError(
            why,
            type=names.NO_NEWS_ERROR,
            next_retry_delay=timedelta(seconds=delay),
            category=ApplicationErrorCategory.BENIGN,
        )


def _now() -> datetime:
    return datetime.now(UTC)
