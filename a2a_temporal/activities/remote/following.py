"""Follows a remote task: one attempt of the follow activity, and the watcher that feeds it. It only ever reads.

While the task is lively, an attempt stays with it, and a `RemoteTaskWatcher` keeps a snapshot of it up to date. When
there is nothing to report, the attempt fails on purpose and names the delay before the next. Temporal keeps that
timer outside the history, so a wait of any length adds no event and holds no slot between looks.
"""

import asyncio
import contextlib
import random
import time
import uuid
from datetime import UTC, datetime, timedelta

from pydantic import Field
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from ...contracts import names
from ...contracts.remote import CallFault, FollowInput, RemoteResult, backoff
from ...contracts.remote_cursor import LISTED_ARTIFACTS, is_settled, outline, state_of
from ...journal.model import JsonModel, Moment
from ...journal.states import FailureKind
from ...protocol.parts import Json
from ...protocol.states import ENDINGS, WAITING, State
from .client import RemoteClient
from .replies import CallError, too_large
from .snapshots import ArtifactSizes, Differ, FoldedTask

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_TICK = 0.25
_DISTRUST_SECONDS = 5
"""A stream can stay open and silent after its task has ended, so a silent one is checked this often."""
_LINGER_SECONDS = 10
_SHORTEST_POLL, _LONGEST_POLL = 1.0, 60.0


class FollowHeartbeat(JsonModel):
    """What one attempt hands to the next, as heartbeat details."""

    fingerprint: str = Field(alias="pulse")
    progressed_at: Moment
    faults: int = 0


class FollowAttempt:
    """Reads a remote task until there is something to report, or until it is time to leave and retry."""

    def __init__(self, request: FollowInput, idle_watchers: "IdleWatchers") -> None:
        info = activity.info()
        self._request = request
        self._idle_watchers = idle_watchers
        self._scheduled = info.scheduled_time
        cursor = request.cursor
        self.heartbeat = FollowHeartbeat(fingerprint=cursor.fingerprint, progressed_at=cursor.progressed_at)
        if info.heartbeat_details:
            self.heartbeat = FollowHeartbeat.model_validate(info.heartbeat_details[0])

    async def run(self, client: RemoteClient) -> RemoteResult:
        request = self._request
        assert request.target.task_id
        watcher = self._idle_watchers.take(request.watch)
        differ = watcher.differ if watcher else Differ()
        try:
            task = watcher.task if watcher else await client.get(request.target.task_id)
            self.heartbeat.faults = 0
            compared = None
            while True:
                settled = is_settled(request.cursor, task, _now())
                if settled and not self._is_paged(task):
                    return RemoteResult(task=task)
                self._note_progress(differ.fingerprint(task))
                stays = self._stays(client)
                # A change waits a moment for others to batch with, unless this attempt is about to end.
                due = watcher and self._is_due(task) and (task is not compared or self._is_silent())
                if settled or due or not stays:
                    compared = task
                    closed = frozenset(watcher.closed if watcher else ())
                    result = await asyncio.to_thread(self._result, differ, task, closed, settled)
                    if result:
                        if result.more or result.needs_cursor:
                            watcher = watcher or RemoteTaskWatcher(client, task, differ)
                        if watcher and (result.more or result.needs_cursor or not settled):
                            result.watch = self._idle_watchers.keep(watcher)
                            watcher = None
                        return result
                if not stays:
                    raise self._retry_later(f"'{request.target.remote}' has no news.", self._poll_interval())
                watcher = watcher or RemoteTaskWatcher(client, task, differ)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(watcher.halted.wait(), _TICK)
                watcher.halted.clear()
                watcher.check()
                task = watcher.task
        finally:
            if watcher:
                watcher.close()

    def failed(self, fault: CallFault) -> RemoteResult:
        """Reports the fault once it is final, and until then has the activity tried again."""
        request, heartbeat = self._request, self.heartbeat
        heartbeat.faults += 1
        # A task that was just made may not have reached the replica that was asked.
        transient = fault.retryable or fault.lost
        if request.max_attempts is not None and (heartbeat.faults >= request.max_attempts or not transient):
            return RemoteResult(fault=fault.model_copy(update={"attempts": heartbeat.faults, "in_doubt": False}))
        if self._is_silent():
            return RemoteResult(silent=self._silent_seconds())
        delay = backoff(heartbeat.faults, fault.retry_after, random.random())
        raise self._retry_later(fault.text, delay, fault.retry_after)

    def _note_progress(self, fingerprint: str) -> None:
        if fingerprint != self.heartbeat.fingerprint:
            self.heartbeat.fingerprint = fingerprint
            self.heartbeat.progressed_at = _now()

    def _stays(self, client: RemoteClient) -> bool:
        """Whether to stay with the task, in an activity slot, or to leave and look again later."""
        if self._request.max_attempts is None or activity.is_worker_shutdown():
            return False
        since = max(self._scheduled, self.heartbeat.progressed_at) if client.streams else self._scheduled
        return (_now() - since).total_seconds() < client.connection.settings.quiet_after

    def _is_due(self, task: Json) -> bool:
        gathered = (_now() - self._scheduled).total_seconds() >= (self._request.relay_after or 0)
        return gathered or self._has_moved(task) or self._is_silent()

    def _has_moved(self, task: Json) -> bool:
        """A stream and a store, or two replicas, can disagree on whether work has begun for as long as it lasts."""
        was, state = self._request.cursor.state, state_of(task)
        return state is not was and (was, state) != (State.WORKING, State.SUBMITTED)

    def _is_paged(self, task: Json) -> bool:
        """Whether the last chunks of a task that has ended or asks are too many to leave to the workflow."""
        request = self._request
        many = request.cursor.unlisted or len(task.get("artifacts", ())) > LISTED_ARTIFACTS
        return bool(request.paged and request.relay_after is not None and many)

    def _result(self, differ: Differ, task: Json, closed: frozenset[str], settled: bool) -> RemoteResult | None:
        """It may read every artifact, so it runs off the event loop."""
        request = self._request
        relay = request.relay_after is not None
        cursor = differ.whole(request.cursor, task) if relay else request.cursor
        if not cursor:
            return RemoteResult(needs_cursor=True)
        changes = differ.changes(cursor, task, _now(), relay=relay, closed=closed, paged=bool(request.paged))
        changes.cursor.progressed_at = self.heartbeat.progressed_at
        if request.paged:
            # A settled task comes whole, which may take all the room that a result has.
            changes, more = differ.page(cursor, changes, alone=settled)
            if more:
                return RemoteResult(changes=changes, more=True)
        if settled:
            return RemoteResult(task=task, changes=changes)
        progressed = changes.cursor.fingerprint != request.cursor.fingerprint
        woken = request.wake == "contact" or (request.wake == "progress" and progressed)
        changed = self._has_moved(task) or changes.status or changes.chunks or changes.retracted
        silent = self._is_silent()
        if not (woken or changed or silent):
            return None
        return RemoteResult(task=outline(task), changes=changes, silent=self._silent_seconds() if silent else None)

    def _silent_seconds(self) -> float:
        return (_now() - self.heartbeat.progressed_at).total_seconds()

    def _is_silent(self) -> bool:
        return self._request.silence is not None and self._silent_seconds() >= self._request.silence

    def _poll_interval(self) -> float:
        if activity.is_worker_shutdown():
            return _SHORTEST_POLL
        waited = (_now() - self._scheduled).total_seconds()
        return min(max(waited / 10, _SHORTEST_POLL), _LONGEST_POLL) * random.uniform(0.9, 1.1)

    def _retry_later(self, why: str, delay: float, not_before: float | None = None) -> ApplicationError:
        if self._request.silence is not None and not not_before:
            delay = min(delay, max(self._request.silence - self._silent_seconds(), 0.05))
        activity.heartbeat(self.heartbeat.to_dict())
        return retry_in(delay, why, names.NO_NEWS_ERROR)


def retry_in(seconds: float, why: str, error_type: str | None = None) -> ApplicationError:
    """Fails the attempt so that Temporal starts the next after `seconds`, and reports no error."""
    delay = timedelta(seconds=seconds)
    return ApplicationError(why, type=error_type, next_retry_delay=delay, category=ApplicationErrorCategory.BENIGN)


def _now() -> datetime:
    return datetime.now(UTC)


class RemoteTaskWatcher:
    """Keeps a snapshot of a remote task up to date: from its stream where that works, and otherwise by polling."""

    def __init__(self, client: RemoteClient, task: Json, differ: Differ) -> None:
        self.differ = differ
        """Kept with the snapshot, whose artifacts it has measured."""
        self.closed: set[str] = set()
        """Artifacts whose last chunk has come."""
        self.halted = asyncio.Event()
        """Set when the task ends or asks, or the watcher fails. Nothing else is worth waking for at once."""
        self._id = task["id"]
        self._folded = FoldedTask(task)
        self._client = client
        self._streams = client.streams
        self._folding = False
        self._should_poll = False
        self._heard_at = time.monotonic()
        self._runner = asyncio.create_task(self._run())
        self._runner.add_done_callback(self._stopped)

    @property
    def task(self) -> Json:
        """The same object for as long as nothing changes."""
        return self._folded.snapshot()

    def check(self) -> None:
        """Raises the error that ended the watcher, if one did."""
        if self._runner.done():
            self._runner.result()

    def close(self) -> None:
        self._runner.cancel()

    def _stopped(self, runner: asyncio.Task[None]) -> None:
        if not runner.cancelled():
            runner.exception()  # Nobody may come to read it.
        self.halted.set()

    def _update(self, task: Json) -> None:
        self._folded = FoldedTask(task)
        if _halts(task):
            self.halted.set()

    async def _run(self) -> None:
        pause = _FIRST_PAUSE
        while state_of(self.task) not in ENDINGS:
            streamed = await self._listen() if self._streams else None
            if not streamed or state_of(streamed) is state_of(self.task):
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, _LONGEST_PAUSE)
            # The stored task has the last word, unless it lags behind the stream or is already gone.
            try:
                stored = await self._client.get(self._id)
            except CallError as error:
                if not (streamed and error.fault.lost):
                    raise
                stored = streamed
            self._update(streamed if streamed and not _halts(stored) and state_of(streamed) in ENDINGS else stored)

    async def _listen(self) -> Json | None:
        """Follows one stream. Returns the task if the stream itself took it to an ending or a question."""
        self._folding = False
        self._heard_at = time.monotonic()
        reader = asyncio.create_task(self._read())
        try:
            while not (await asyncio.wait([reader], timeout=_TICK))[0]:
                if self._should_poll or time.monotonic() - self._heard_at > _DISTRUST_SECONDS:
                    self._should_poll = False
                    self._heard_at = time.monotonic()
                    stored = await self._client.get(self._id)
                    if _halts(stored):
                        return stored
                    if not self._folding:
                        self._update(stored)
            return reader.result()
        finally:
            reader.cancel()

    async def _read(self) -> Json | None:
        limit = self._client.connection.settings.max_response_bytes
        sizes = ArtifactSizes()
        heard = False
        try:
            async with contextlib.aclosing(self._client.subscribe(self._id)) as events:
                async for event in events:
                    heard = True
                    self._heard_at = time.monotonic()
                    if "artifactUpdate" in event:
                        sizes.count(event["artifactUpdate"])
                    if sizes.total > limit:
                        raise too_large(limit)
                    if "task" in event:
                        self._folding = True
                        if state_of(event["task"]) in ENDINGS:
                            return dict(event["task"])
                        self._update(event["task"])
                    elif not self._folding or "message" in event:
                        # A stream that opens with no snapshot may have missed chunks. It only says when to look.
                        self._should_poll = True
                        if "statusUpdate" in event and _halts(event["statusUpdate"]):
                            break
                    elif "statusUpdate" in event and _halts(event["statusUpdate"]):
                        # Not shown until the stored task has been read, which has the last word.
                        halted = FoldedTask(self.task)
                        halted.fold(event)
                        return halted.snapshot()
                    else:
                        self._fold(event)
                        if _halts(self._folded.head):
                            return self.task
        except CallError as error:
            unusable = error.fault.kind is FailureKind.INVALID_RESULT and not error.fault.retryable
            if unusable or error.fault.retry_after:
                raise
            # Whatever else is wrong, reading the task will tell. A stream that is refused outright is not tried again.
            self._streams = heard or error.fault.retryable
        return None

    def _fold(self, event: Json) -> None:
        self._folded.fold(event)
        update = event.get("artifactUpdate")
        if update and update["lastChunk"]:
            self.closed.add(update["artifact"]["artifactId"])


class IdleWatchers:
    """Keeps watchers running between two activities: a workflow that relays chunks comes back at once."""

    def __init__(self) -> None:
        self._watchers: dict[str, RemoteTaskWatcher] = {}

    def keep(self, watcher: RemoteTaskWatcher) -> str:
        key = uuid.uuid4().hex
        self._watchers[key] = watcher
        asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._drop, key)
        return key

    def take(self, key: str | None) -> RemoteTaskWatcher | None:
        return self._watchers.pop(key, None) if key else None

    def close(self) -> None:
        for key in list(self._watchers):
            self._drop(key)

    def _drop(self, key: str) -> None:
        if key in self._watchers:
            self._watchers.pop(key).close()


def _halts(task: Json) -> bool:
    return state_of(task) in ENDINGS | WAITING
