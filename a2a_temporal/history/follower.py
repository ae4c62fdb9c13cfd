"""Follows one task's history and keeps its fold, with no worker.

Callers ask in two ways. `refresh` returns once everything that Temporal had committed is folded: it describes the run,
and reads until it has as many events. The first `refresh` of a short history is one call instead: see `_read_snapshot`.
`wait` reads on until a condition holds. However many callers there are, one fetch is under way at a time, and they
share it. It is cancelled when the last of them leaves.

The follower is in one of these states:

| State | Meaning | Next |
|---|---|---|
| Unopened | No page has been read. | Any below, or `NotATask`. `take_close` can end it with no page at all. |
| Snapshot | It has folded a page, and has no token. | Ended, Continued, or Following from the start again. |
| Following | It long-polls from a token. With no long-poll to spare, it polls: see `Polling`. | Any below. |
| Continued | The run continued as new. | Following, from the start of the next run. |
| Archived | Temporal no longer has the run, and the archive gives it whole. | Continued, or Ended. |
| Ended | The journal has an ending, or the run closed without one. | Nothing more is read. |
| Unreadable | Events that it has taken do not fold. | Every call raises `UnreadableTask`. |

The races, and what settles each:

- A fetch is cancelled, or a codec fails, halfway through a page. A page is decoded in full before anything changes,
  so it is simply read again. The caller gets `UnreadableTask`, or `StoreUnavailable` if the fault is an outage.
- An entry arrives twice. The first is built from the opening signal, so that a task shows with no worker, and comes
  again in the worker's first batch. The fold skips numbers that it has seen.
- The id comes to name another execution, after a reset or an expiry. `refresh` sees a run id that it never followed
  and raises `Superseded`, and the cache starts a new follower.
- A workflow task fails, and the next attempt succeeds. That is routine, so the task counts as stalled only once no
  attempt has succeeded for `STALL_SECONDS`. No event marks that moment, so waiters wake for it themselves.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType, WorkflowExecutionStatus
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflow.v1 import WorkflowExecutionInfo
from temporalio.api.workflowservice.v1 import (
    DescribeWorkflowExecutionRequest,
    GetWorkflowExecutionHistoryRequest,
    GetWorkflowExecutionHistoryResponse,
)
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from ..journal import entries as e
from ..journal.fold import BrokenJournal, Task, apply, begin
from ..journal.model import to_millisecond
from . import events as seen
from .archive import Archive
from .diagnosis.backlog import Backlog
from .events import NotATask
from .pacing import RateLimit
from .unreadable import decoding, from_newer_version

STALL_SECONDS = 2.0

_PAGE = 1_000
_BARE_EVENTS = 5  # A start, one workflow task and a close.
_SNAPSHOT_BYTES = 64_000  # Up to this size, a history is cheap to fetch again when it changes.
_CALL_TIMEOUT = timedelta(seconds=10)
_LONG_POLL_TIMEOUT = timedelta(seconds=70)
_POLL_SECONDS = 1.0
_LIVELY_SECONDS = 10.0
_FETCH_SECONDS = 0.25  # The least time that a fetch gets to bring the workflow task that ends a stall.
_OPEN_WORKFLOW_TASK = (EventType.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED, EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED)


class Superseded(Exception):
    """The id now belongs to another execution: the task was reset, or expired and was sent again."""


@dataclass(frozen=True)
class Stall:
    """The task became stalled, or ceased to be. No journal can record that."""

    stalled: bool


class Polling:
    """What all the followers of a process may ask of Temporal while they wait.

    Past Temporal's own limit on long-polls, every waiter would stall. So the followers that get none describe their
    runs instead: each at most once a second, and all together at most `per_second` times. Every other turn goes to
    those that have lately had news or a new waiter, so that thousands of parked tasks do not hold up a reply.
    """

    def __init__(self, long_polls: int = 400, per_second: int = 200) -> None:
        self.long_polls = asyncio.Semaphore(long_polls)
        self.rate = RateLimit(per_second)


class HistoryFollower:
    """Reads a task from the start of `run_id`, by default its latest run, and on through continue-as-new."""

    def __init__(
        self,
        client: Client,
        task_id: str,
        *,
        run_id: str = "",
        polling: Polling | None = None,
        archive: Archive | None = None,
    ) -> None:
        self.id = task_id
        self.base: Task | None = None
        """The task before `steps`, if reading began in a continued run. Otherwise the first step opens the task."""
        self.steps: list[e.Entry | Stall] = []
        self.size = 0
        """Roughly the bytes of what it has read and kept."""
        self.signals = 0
        """How many the run has had, up to `last_event`."""
        self.last_event = 0
        self.backlog = Backlog()
        self.archived = False
        """Some of it came from the archive."""
        self.reader = seen.EventReader(client, task_id)
        self._client = client
        self._archive = archive
        self._polling = polling or Polling()
        self._task: Task | None = None
        self._runs = [run_id]
        self._token = b""
        self._snapshot_end = 0
        """The last event of this run that was folded without a token."""
        self._snapshot_is_all = False
        self._fetching: asyncio.Task[None] | None = None
        self._waiters = 0
        self._latest: WorkflowExecutionInfo | None = None
        self._next_poll = 0.0
        self._lively_until = 0.0
        self._awaiting_turn: set[asyncio.Timeout] = set()
        self._stalls_at: float | None = None
        self._broken: BrokenJournal | None = None

    @property
    def task(self) -> Task:
        assert self._task, "refresh() or wait() comes first"
        return self._task

    @property
    def opened(self) -> bool:
        return self._task is not None

    @property
    def continued(self) -> bool:
        """It has followed the task into a later run."""
        return len(self._runs) > 1

    @property
    def run_id(self) -> str:
        """The run that is being read."""
        return self._runs[-1]

    @property
    def entries(self) -> list[e.Entry]:
        return [step for step in self.steps if not isinstance(step, Stall)]

    async def refresh(self) -> Task:
        """The task with everything that Temporal had committed when this was called. Raises `NotATask`."""
        first_read = not self._task
        takes_snapshot = first_read and not self._fetching  # A fetch that began earlier may miss an event.
        with self._waiting():
            if takes_snapshot:
                self._fetching = asyncio.create_task(self._read_or_restore(self._read_snapshot))
            while not self._task:
                await self._advance()
            if first_read and self._task.ended:
                return self._task
            if takes_snapshot and self._snapshot_is_all:
                self._note_stall()
                return self._task
            if takes_snapshot and not self._token and not self.archived:
                await self._advance()
            try:
                latest = await self._describe()
            except NotATask:
                if not self.archived:
                    raise
                return await self.wait(lambda _: False)
            while not self._task.ended and self._behind(latest):
                self._latest = latest
                self._leave_turn()
                await self._advance()
        if not first_read and latest.execution.run_id not in self._runs:
            raise Superseded(self.id)
        self._note_stall()
        return self._task

    async def wait(self, condition: Callable[[Task], object]) -> Task:
        """Follows the history until the condition holds or the task has ended."""
        if self._lively_until < time.monotonic():
            self._leave_turn()
        self._lively_until = time.monotonic() + _LIVELY_SECONDS
        with self._waiting():
            while not self._task or not (self._task.ended or condition(self._task)):
                try:
                    async with asyncio.timeout(self._seconds_to_stall()):
                        await self._advance()
                except TimeoutError:
                    self._note_stall()
        return self._task

    async def take(self, events: Sequence[HistoryEvent], token: bytes = b"") -> None:
        """Folds the next events of the history. `token` is where they end."""
        observations: list[seen.Observation] = []
        with decoding(self._client.data_converter, NotATask):
            for event in events:
                observations += await self.reader.read(event, opened=bool(self._task or observations))
        if not (self._task or (observations and isinstance(observations[0], Task | e.Opened))):
            raise NotATask(self.id)
        if not self._runs[-1]:
            self._runs[-1] = seen.run_id_of(events)
        self._token = token
        self.backlog.take(events)
        self.signals += sum(event.HasField("workflow_execution_signaled_event_attributes") for event in events)
        if events:
            self.last_event = events[-1].event_id
        self._fold(observations)

    async def take_close(self, opened: e.Opened, close: HistoryEvent) -> bool:
        """Folds a whole quick start from its first entry and its close event. False if there is more to read."""
        if close.event_id != _BARE_EVENTS:
            return False
        with decoding(self._client.data_converter):
            returned = await self.reader.returned(close)
        if returned:
            # Its time is from this process's clock. If that is ahead, the ending would be dated by it too.
            began = min(opened.at, to_millisecond(returned.at))
            self._fold([opened.model_copy(update={"at": began}), returned])
        return self.opened

    def _fold(self, observations: Sequence[seen.Observation]) -> None:
        try:
            for observation in observations:
                self._observe(observation)
        except BrokenJournal as error:
            self._broken = error
            raise from_newer_version(error) from None

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        self._waiters += 1
        try:
            yield
            self._check_readable()  # Another caller's fetch may have found out meanwhile.
        finally:
            self._waiters -= 1
            if not self._waiters and self._fetching:
                self._fetching.cancel()
                self._fetching = None

    def _check_readable(self) -> None:
        if self._broken:
            raise from_newer_version(self._broken)

    async def _advance(self) -> None:
        self._check_readable()
        if not self._fetching or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
        await asyncio.shield(self._fetching)

    async def _fetch(self) -> None:
        if not self._token:  # The first page of a run never waits.
            await self._read_or_restore(self._read_page)
        elif self._latest and self._behind(self._latest):  # Nor does this read.
            await self._read_page()
        elif not self._polling.long_polls.locked():
            async with self._polling.long_polls:
                await self._read_page()
        elif await self._take_turn():
            self._latest = await self._describe()

    async def _take_turn(self) -> bool:
        """False if the follower was called away first."""
        limit = asyncio.timeout(None)
        try:
            async with limit:
                self._awaiting_turn.add(limit)
                await asyncio.sleep(self._next_poll - time.monotonic())
                await self._polling.rate.take("lively" if time.monotonic() < self._lively_until else "quiet")
        except TimeoutError:
            return False
        finally:
            self._awaiting_turn.discard(limit)
        self._next_poll = time.monotonic() + _POLL_SECONDS
        return True

    def _leave_turn(self) -> None:
        """Ends a fetch that waits for its turn to poll, so that the next one starts from what is known now."""
        for limit in self._awaiting_turn:
            if not limit.expired():
                limit.reschedule(0)

    async def _read_or_restore(self, read: Callable[[], Awaitable[None]]) -> None:
        try:
            await read()
        except NotATask:
            if not await self._read_archive():
                raise

    async def _read_snapshot(self) -> None:
        """Only a read that is no long-poll says whether its page is the last. It leaves nothing to go on from."""
        page = await self._get_page(long_poll=False)
        events = list(page.history.events)
        # A workflow task that is being retried is not stored yet, and other events may take its numbers.
        while events and events[-1].event_type in _OPEN_WORKFLOW_TASK:
            events.pop()
        await self.take(events, b"")
        self.size += seen.kept_bytes(events)
        self._snapshot_end = self.last_event
        self._snapshot_is_all = not (page.next_page_token or self.continued) and page.ByteSize() <= _SNAPSHOT_BYTES

    async def _read_page(self) -> None:
        page = await self._get_page(long_poll=True)  # Only a long-poll's token can be used to ask for what comes later.
        events = [event for event in page.history.events if event.event_id > self._snapshot_end]
        await self.take(events, page.next_page_token)
        self.size += seen.kept_bytes(events)

    async def _get_page(self, *, long_poll: bool) -> GetWorkflowExecutionHistoryResponse:
        request = GetWorkflowExecutionHistoryRequest(
            namespace=self._client.namespace,
            execution=WorkflowExecution(workflow_id=self.id, run_id=self._runs[-1]),
            maximum_page_size=_PAGE,
            next_page_token=self._token,
            wait_new_event=long_poll,
            skip_archival=True,
        )
        service = self._client.workflow_service
        with self._must_exist():
            return await service.get_workflow_execution_history(request, timeout=_LONG_POLL_TIMEOUT)

    async def _read_archive(self) -> bool:
        """Folds the whole run from the archive, if it is there."""
        with decoding(self._client.data_converter):
            found = await self._archive.read(self.id, self.run_id) if self._archive else None
        if not found:
            return False
        self._runs[-1], run = found
        self.archived = True
        self.reader.task_queue = run.task_queue
        observations: list[seen.Observation] = [*run.entries]
        if run.snapshot and not self._task:
            self.reader.previous_run = run.previous_run
            observations.insert(0, run.snapshot)
        if run.next_run:
            observations.append(seen.Continued(run.next_run))
        self._fold(observations)
        return True

    def _observe(self, observation: seen.Observation) -> None:
        match observation:
            case Task():
                self.base = observation
                self._task = observation.model_copy(deep=True)
            case e.Opened() if not self._task:
                self._task = begin(observation)
                self.steps.append(observation)
            case seen.Continued():
                self._runs.append(observation.run_id)
                self._token = b""
                self.signals = self.last_event = self._snapshot_end = 0
            case seen.CancelQueued():
                self.task.cancel_queued = True
            case seen.WorkflowTaskFailed():
                # If Temporal's clock is ahead of ours, the time counts from now.
                self._stalls_at = self._stalls_at or min(observation.at.timestamp(), time.time()) + STALL_SECONDS
            case seen.WorkflowTaskCompleted():
                self.task.cancel_queued = False
                self._stalls_at = None
                self._set_stalled(False)
            case seen.Closed() | seen.Returned():
                for entry in observation.entries(self.task):
                    self._observe(entry)
            case _:
                if apply(self.task, observation):
                    self.steps.append(observation)

    def _seconds_to_stall(self) -> float | None:
        if self._stalls_at is None or self.task.stalled:
            return None
        return max(self._stalls_at - time.time(), _FETCH_SECONDS)

    def _note_stall(self) -> None:
        if self._stalls_at is not None and self._stalls_at <= time.time():
            self._set_stalled(True)

    def _set_stalled(self, stalled: bool) -> None:
        if stalled != self.task.stalled and not self.task.ended:
            self.task.stalled = stalled
            self.steps.append(Stall(stalled))

    def _behind(self, latest: WorkflowExecutionInfo) -> bool:
        run_id = latest.execution.run_id
        if run_id != self._runs[-1]:
            return run_id not in self._runs
        closed = latest.status != WorkflowExecutionStatus.WORKFLOW_EXECUTION_STATUS_RUNNING
        return closed or self.last_event < latest.history_length

    async def _describe(self) -> WorkflowExecutionInfo:
        request = DescribeWorkflowExecutionRequest(
            namespace=self._client.namespace, execution=WorkflowExecution(workflow_id=self.id)
        )
        with self._must_exist():
            described = await self._client.workflow_service.describe_workflow_execution(request, timeout=_CALL_TIMEOUT)
        return described.workflow_execution_info

    @contextlib.contextmanager
    def _must_exist(self) -> Iterator[None]:
        try:
            yield
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise NotATask(self.id) from None
            raise
