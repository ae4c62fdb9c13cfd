"""One workflow run under the plugin: whether it is a task, how it begins and how it finishes.

A run becomes a task when a bridge started it, when it continues one, or when it first calls `current_task()`.
Until then nothing here issues a command or lets other code run out of turn.
"""

import asyncio
import base64
import contextlib
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any, NoReturn

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, is_cancelled_exception

from ...contracts import names, signals
from ...contracts.conversations import StoredMemory
from ...contracts.limits import INLINE_BYTES
from ...contracts.memo import ContinuedTask, TaskMemo, first_signal_in
from ...contracts.names import side_queue_of
from ...journal import entries as e
from ...journal.callers import TEMPORAL
from ...journal.views import status_summary, task_view
from ...protocol.errors import Refusal
from ...protocol.parts import Json
from ...protocol.states import State
from . import endings
from .signal_dispatcher import parse
from .task_runtime import TaskRuntime
from .waiting import shielded, until


class WorkflowRun:
    """The plugin's state for one run. The interceptor calls it as the run begins, is signalled and finishes."""

    def __init__(self) -> None:
        self.task: TaskRuntime | None = None
        self.unfinished: dict[str, Callable[[], Awaitable[object]]] = {}
        """Work outside this run that it must not leave behind, such as a delegation: a description, and how to
        call it off. Each is called off, and awaited, before any ending, and rules out continue-as-new."""
        self.passed_on: dict[str, Callable[[], Awaitable[object]]] = {}
        """Such work that the next run takes over. It is called off only if the task ends instead of continuing."""
        self.remote_tasks_started = 0
        """How often this run has offered work to a remote. Outgoing message ids derive from it."""
        self.memory: StoredMemory | None = None
        """The conversation's memory, once the task has opened it. It is saved if the task completes."""
        self._early: list[tuple[str, signals.Signal | Refusal]] = []
        self._main: asyncio.Task[object] | None = None
        self._finishing = False
        self._signalled = False

    @property
    def _restoring(self) -> bool:
        """It continues a task, whose journal is not open yet."""
        return not self.task and _continues()

    def require_task(self) -> TaskRuntime:
        """The run's task. A run that no bridge started becomes one with the first call."""
        if not self.task and workflow.instance() is not None and not workflow.unsafe.is_read_only():
            self._open_from_header()  # A team's interceptor can run ahead of ours.
        if self.task:
            return self.task
        info = workflow.info()
        if workflow.unsafe.is_read_only() and names.CONTINUED_HEADER in info.headers:
            raise RuntimeError("The run is only beginning, and does not have its task yet. Send the request again.")
        if not self._main and (self._restoring or names.TASK_MEMO in info.raw_memo):
            raise RuntimeError("The task is not there yet in __init__. Keep current_task() and use it from run().")
        if workflow.unsafe.is_read_only():
            raise RuntimeError("This run is not an A2A task: it has not called current_task().")
        origin = e.TaskOrigin(agent=info.workflow_type, context_id=info.first_execution_run_id, caller=TEMPORAL)
        opened = e.Opened(sequence=1, at=workflow.now(), by=TEMPORAL.name, task_id=info.workflow_id, origin=origin)
        runtime = self._open(TaskRuntime(opened, None))
        runtime.start()
        return runtime

    def handle_signal(self, name: str, value: RawValue | None) -> None:
        """Opens the task with a bridge's first message. Any other signal waits until there is a task."""
        self._signalled = True
        self._open_from_header()
        request = parse(name, value)
        info = workflow.info()
        awaits_first_message = names.TASK_MEMO in info.raw_memo and not self._restoring
        if self.task:
            self.task.dispatcher.take(name, request)
        elif awaits_first_message and isinstance(request, signals.InputSignal) and request.origin:
            self._open_with(request)
        else:
            self._early.append((name, request))

    def query_status(self) -> Json:
        return status_summary(self.require_task().task)

    def query_task(self) -> Json:
        return task_view(self.require_task().task, full=True)

    async def begin(self) -> None:
        """Runs just before the agent's `run`."""
        self._open_from_header()
        self._main = asyncio.current_task()
        if not self.task:
            _read_memo()  # A task of a newer format fails its workflow task here, and waits for a newer worker.
        if self._restoring:
            await shielded(self._restore())
        if self.task:
            assert self._main
            self.task.cancellation.watch(self._main)
            if self.task.cancellation.cause:
                raise asyncio.CancelledError("The task was stopped before it began.")
            self.task.start()

    async def admit_handler(self) -> None:
        """Temporal starts the agent's signal and update handlers ahead of `run`, and they may use the task."""
        self._open_from_header()
        if self._restoring:
            await until(lambda: self.task)
        if self.task and self.task.task.state is State.SUBMITTED:
            self.task.record(e.Working())

    async def complete(self, result: Any) -> None:
        """Runs after the agent's `run` has returned, and writes the ending."""
        await self._call_off_unfinished()
        runtime = self.task
        if not runtime:
            return
        if self.memory and runtime.memo:
            await shielded(_save(self.memory))
        try:
            # A bridge of the first release can open a task from a repeated message's signal, and then needs a journal.
            if not self._signalled and endings.left_to_close_event(runtime, result):
                return
            endings.complete(runtime, result)
        except Exception as error:
            if workflow.is_failure_exception(error):
                await _end(runtime, endings.failure(runtime.task, error))
            raise
        await _flush(runtime)

    async def fail(self, error: BaseException) -> NoReturn:
        """Ends the task if the error ends the run. Any other error fails the workflow task, and writes nothing."""
        stopped = self.task and self.task.cancellation.cause
        if stopped and isinstance(error, ExceptionGroup) and not error.split(is_cancelled_exception)[1]:
            error = asyncio.CancelledError()  # A TaskGroup takes its cancelled activities for failures.
        cancelled = is_cancelled_exception(error)
        if not (cancelled or workflow.is_failure_exception(error)):
            raise error
        if cancelled and (self.task or self.unfinished):
            # An eviction looks like a cancel. Temporal refuses to wait during one, which ends it here.
            with contextlib.suppress(asyncio.CancelledError):
                await until(lambda: True)
        await self._call_off_unfinished()
        runtime = self.task
        if not runtime:
            raise error
        if cancelled:
            runtime.cancellation.accept_deferred()
        cause = runtime.cancellation.cause if cancelled else None
        if isinstance(cause, e.CancelRequested):
            await shielded(_cancel_own_run())
            await _end(runtime, endings.cancellation(runtime.task, cause))
            raise error
        await _end(runtime, endings.failure(runtime.task, cause or error))
        raise cause or error

    def check_can_continue(self) -> None:
        still_open = list(self.unfinished)
        if self.task and self.task.questions.busy:
            still_open.append("a question")
        if still_open:
            raise RuntimeError(f"Cannot continue as new with {still_open[0]} open. Wait for it, or cancel it, first.")

    async def prepare_to_continue(self) -> Payload:
        """The header that takes the task to the next run."""
        runtime = self.task
        assert runtime
        await self._call_off_unfinished()
        try:
            return await shielded(self._pack(runtime))
        except (ActivityError, ApplicationError, asyncio.CancelledError) as error:
            self._finishing = False
            self.unfinished |= self.passed_on
            await self.fail(error)

    def _open_from_header(self) -> None:
        """Opens a task whose first message came in its start. Whatever runs first in the run calls it."""
        header = workflow.info().headers.get(names.CONTINUED_HEADER)
        if self.task or not header or _continues():
            return
        _read_memo()  # A newer format may have another header.
        first = parse(names.INPUT_SIGNAL, RawValue(first_signal_in(header)))
        if not isinstance(first, signals.InputSignal):
            raise RuntimeError("The task's first message cannot be read. Give workers the bridges' data converter.")
        self._open_with(first)

    def _open_with(self, first: signals.InputSignal) -> None:
        info = workflow.info()
        opened = signals.opening_entry(info.workflow_id, first, info.workflow_start_time)
        if opened:
            runtime = self._open(TaskRuntime(opened, _read_memo()))
            if first.webhook:
                runtime.dispatcher.set_webhook(first.webhook, first.by)

    def _open(self, runtime: TaskRuntime) -> TaskRuntime:
        self.task = runtime
        if self._main and not _continues():
            runtime.cancellation.watch(self._main)
        early, self._early = self._early, []
        for name, request in early:
            runtime.dispatcher.take(name, request)
        return runtime

    async def _restore(self) -> None:
        # Only an activity can run the team's codec and reach the blob store.
        packed = base64.b64encode(workflow.info().headers[names.CONTINUED_HEADER].data).decode()
        continued = ContinuedTask.model_validate(await _run_locally(names.UNPACK_ACTIVITY, packed))
        self.memory = continued.memory
        self._early[:0] = [(names.INPUT_SIGNAL, request) for request in continued.held]
        self._open(TaskRuntime(continued.task, _read_memo(), continued.unread))

    async def _pack(self, runtime: TaskRuntime) -> Payload:
        held: list[signals.InputSignal] = []
        runtime.trim()
        while True:
            runtime.cancellation.accept_deferred()  # Temporal does not pass a cancel on to the next run.
            runtime.pacer.release()
            await runtime.journal.drain()
            await runtime.children_started()
            if runtime.cancellation.cause:
                raise asyncio.CancelledError("The task was stopped before it continued.")
            held += runtime.dispatcher.take_held()
            sequence = runtime.task.sequence
            unread = list(runtime.dispatcher.unread)
            continued = ContinuedTask(
                version=runtime.task.format, task=runtime.task, unread=unread, held=held, memory=self.memory
            )
            packed = await _run_locally(names.PACK_ACTIVITY, continued.to_dict())
            # Signals can arrive if that took long enough for the workflow task to be renewed.
            late = runtime.dispatcher.take_held()
            held += late
            # A reader that follows from this run never looks at the header, so every entry must be in the history.
            flushed = runtime.journal.drained and not runtime.starting_children
            if sequence == runtime.task.sequence and flushed and not (late or runtime.cancellation.cause):
                return Payload(metadata={"encoding": names.CONTINUED_ENCODING}, data=base64.b64decode(packed))

    async def _call_off_unfinished(self) -> None:
        if self._finishing:
            # A signal handler and `run` have both finished. The first one's ending stands, and closes the run.
            await shielded(until(lambda: False))
        self._finishing = bool(self.task or self.unfinished)
        if self.task:
            self.task.dispatcher.agent_running = False
            self.task.cancellation.release()
        while self.unfinished:
            calls, self.unfinished = list(self.unfinished.values()), {}
            await shielded(asyncio.gather(*(call_off() for call_off in calls), return_exceptions=True))


def current_run() -> WorkflowRun:
    # The query handler is the one per-run object that Temporal hands back, even during __init__.
    run = getattr(workflow.get_query_handler(names.STATUS_QUERY), "__self__", None)
    if not isinstance(run, WorkflowRun):
        raise RuntimeError("This worker lacks A2APlugin. Pass plugins=[A2APlugin()] to Client.connect.")
    return run


def side_queue() -> str:
    return side_queue_of(workflow.info().task_queue)


def _continues() -> bool:
    """Whether an earlier run handed this one its task."""
    info = workflow.info()
    return names.CONTINUED_HEADER in info.headers and info.continued_run_id is not None


def _read_memo() -> TaskMemo | None:
    plain = workflow.memo_value(names.TASK_MEMO, None)
    return None if plain is None else TaskMemo.model_validate(plain)


def _run_locally(activity: str, *args: Any, retry_policy: RetryPolicy | None = None) -> Awaitable[Any]:
    return workflow.execute_local_activity(
        activity, args=args, start_to_close_timeout=timedelta(seconds=30), retry_policy=retry_policy
    )


async def _save(memory: StoredMemory) -> None:
    await _run_locally(names.SAVE_MEMORY_ACTIVITY, memory.to_dict())
    if len((memory.text or "").encode()) > INLINE_BYTES // 4:
        # A workflow task is one call of at most 4 MB, and the result may need most of that.
        await workflow.sleep(0.001, summary="a2a: after the memory")


async def _end(runtime: TaskRuntime, ending: e.Ended) -> None:
    runtime.record(ending)
    await _flush(runtime)


async def _flush(runtime: TaskRuntime) -> None:
    await shielded(runtime.journal.drain())
    if runtime.starting_children:
        await shielded(runtime.children_started())


async def _cancel_own_run() -> None:
    """Temporal closes a run as Canceled only if it was asked to, and a workflow cannot ask that of itself."""
    if workflow.cancellation_reason() is not None:
        return
    # If Temporal will not be asked, the run closes as Failed, and the journal still says what happened.
    with contextlib.suppress(ActivityError, ApplicationError):
        await _run_locally(names.CANCEL_RUN_ACTIVITY, retry_policy=RetryPolicy(maximum_attempts=3))
        await until(lambda: workflow.cancellation_reason() is not None)
