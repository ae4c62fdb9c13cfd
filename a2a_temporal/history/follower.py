"""Follows one task's history and keeps its fold. However many wait on it, there is one call to Temporal at a time."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import WorkflowExecutionStatus
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflow.v1 import WorkflowExecutionInfo
from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionRequest, GetWorkflowExecutionHistoryRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from ..journal import entries as e
from ..journal.fold import Task, apply, begin
from .events import (
    CancelQueued,
    Closed,
    Continued,
    EventReader,
    NotATask,
    Observation,
    Stall,
    offloaded_bytes,
    run_id_of,
)

Step = e.Entry | Stall

_PAGE = 1_000
_CALL_TIMEOUT = timedelta(seconds=10)
_LONG_POLL_TIMEOUT = timedelta(seconds=70)
_POLL_SECONDS = 1.0


class Superseded(Exception):
    """The id now belongs to another execution: the task was reset, or expired and was sent again."""


class HistoryFollower:
    def __init__(
        self, client: Client, task_id: str, *, run_id: str = "", long_polls: asyncio.Semaphore | None = None
    ) -> None:
        """Reads from the start of `run_id`, by default the latest run, and follows continue-as-new.

        `long_polls` is shared by many tails: past its count they poll, since Temporal stalls every waiter at its own.
        """
        self.id = task_id
        self.base: Task | None = None
        """The task before `steps`, if reading began in a continued run. Otherwise the first step opens the task."""
        self.steps: list[Step] = []
        self.size = 0
        """Roughly the bytes that were read."""
        self.reader = EventReader(client, task_id)
        self._client = client
        self._long_polls = long_polls or asyncio.Semaphore()
        self._task: Task | None = None
        self._runs = [run_id]
        self._token = b""
        self._last_event = 0
        self._fetching: asyncio.Task[None] | None = None
        self._waiters = 0
        self._news = asyncio.Event()

    @property
    def task(self) -> Task:
        assert self._task, "refresh() or wait() comes first"
        return self._task

    @property
    def opened(self) -> bool:
        return self._task is not None

    @property
    def entries(self) -> list[e.Entry]:
        return [step for step in self.steps if not isinstance(step, Stall)]

    async def refresh(self) -> Task:
        """The task with everything that Temporal had committed when this was called. Raises `NotATask`."""
        fresh = not self._task
        with self._waiting():
            while not self._task:
                await self._advance()
            if fresh and self._task.ended:
                return self._task
            latest = await self._describe()
            while not self._task.ended and self._behind(latest):
                self._news.set()
                await self._advance()
        if not fresh and latest.execution.run_id not in self._runs:
            raise Superseded(self.id)
        return self._task

    async def wait(self, condition: Callable[[Task], object]) -> Task:
        """Follows the history until the condition holds or the task has ended."""
        with self._waiting():
            while not self._task or not (self._task.ended or condition(self._task)):
                await self._advance()
        return self._task

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        self._waiters += 1
        try:
            yield
        finally:
            self._waiters -= 1
            if not self._waiters and self._fetching:
                self._fetching.cancel()
                self._fetching = None

    async def _advance(self) -> None:
        if not self._fetching or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
        await asyncio.shield(self._fetching)

    async def _fetch(self) -> None:
        if self._token and self._long_polls.locked():
            while not self._behind(await self._describe()):
                self._news.clear()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._news.wait(), _POLL_SECONDS)
            await self._read_page()
        elif self._token:
            async with self._long_polls:
                await self._read_page()
        else:
            await self._read_page()

    async def _read_page(self) -> None:
        # Only a long-poll's token can be used to ask for what comes later. The first call never waits.
        request = GetWorkflowExecutionHistoryRequest(
            namespace=self._client.namespace,
            execution=WorkflowExecution(workflow_id=self.id, run_id=self._runs[-1]),
            maximum_page_size=_PAGE,
            next_page_token=self._token,
            wait_new_event=True,
            skip_archival=True,
        )
        with self._must_exist():
            page = await self._client.workflow_service.get_workflow_execution_history(
                request, timeout=_LONG_POLL_TIMEOUT
            )
        await self.take(page.history.events, page.next_page_token)
        self.size += page.ByteSize() + offloaded_bytes(page.history.events)

    async def take(self, events: Sequence[HistoryEvent], token: bytes = b"") -> None:
        """Folds the next events of the history. `token` is where they end."""
        # Decoded in full before anything changes, so that a cancel or a codec's error leaves the page to be read again.
        seen: list[Observation] = []
        for event in events:
            seen += await self.reader.read(event, opened=bool(self._task or seen))
        if not (self._task or (seen and isinstance(seen[0], Task | e.Opened))):
            raise NotATask(self.id)
        if not self._runs[-1]:
            self._runs[-1] = run_id_of(events)
        self._token = token
        self._last_event = events[-1].event_id if events else self._last_event
        for observation in seen:
            self._observe(observation)

    def _observe(self, seen: Observation) -> None:
        match seen:
            case Task():
                self.base, self._task = seen, seen.model_copy(deep=True)
            case e.Opened() if not self._task:
                self._task = begin(seen)
                self.steps.append(seen)
            case Continued():
                self._runs.append(seen.run_id)
                self._token, self._last_event = b"", 0
            case CancelQueued():
                self.task.cancel_queued = seen.queued
            case Stall():
                if seen.stalled != self.task.stalled and not self.task.ended:
                    self.task.stalled = seen.stalled
                    self.steps.append(seen)
            case _:
                entry = seen.ending(self.task) if isinstance(seen, Closed) else seen
                if apply(self.task, entry):
                    self.steps.append(entry)

    def _behind(self, latest: WorkflowExecutionInfo) -> bool:
        run_id = latest.execution.run_id
        if run_id != self._runs[-1]:
            return run_id not in self._runs
        closed = latest.status != WorkflowExecutionStatus.WORKFLOW_EXECUTION_STATUS_RUNNING
        return closed or self._last_event < latest.history_length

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
