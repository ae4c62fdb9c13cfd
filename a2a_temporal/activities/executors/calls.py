"""One call of an executor's `execute` or `cancel`, inside an activity."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from ...contracts import names
from ...contracts.executor import CANCEL_SECONDS, ExecutorStatus, ExecutorTurn
from ...contracts.limits import check_inline, stored_size
from ...exceptions import limit_reached
from ...journal.fold import Task
from ...protocol.errors import Refusal
from ...protocol.states import State
from .contexts import cancel_context, execute_context
from .events import ExecutorEventQueue
from .loading import executor_loop

Method = Callable[[RequestContext, EventQueue], Awaitable[None]]


class _RunningMethod:
    """A method of the executor, on the executors' loop."""

    def __init__(self, method: Method, context: RequestContext, events: ExecutorEventQueue) -> None:
        async def call() -> BaseException | None:
            self._task = asyncio.current_task()
            try:
                await method(context, events)
            except BaseException as error:  # `sys.exit()` and a stray cancel fail the task, too.
                return error
            return None

        self.done = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call(), executor_loop()))
        """Gives what the method raised."""

    async def stop(self) -> None:
        """Cancels the method, and gives it time to unwind."""

        async def cancel() -> None:
            # A coroutine, so that it takes its turn after `call` has begun.
            assert self._task
            self._task.cancel()

        asyncio.run_coroutine_threadsafe(cancel(), executor_loop())
        await asyncio.wait([self.done], timeout=CANCEL_SECONDS)


class ExecutorCall:
    def __init__(self, executor: AgentExecutor, task: Task, turn: ExecutorTurn) -> None:
        self._executor, self._task, self._turn = executor, task, turn
        self._events = ExecutorEventQueue(turn)

    async def run(self, *, cancel: bool) -> ExecutorStatus:
        await self._events.__aenter__()
        try:
            status = await (self._cancel() if cancel else self._execute())
        finally:
            # The executor has finished. A cancel that lands now must not lose its last events, or how it ended.
            closing = asyncio.ensure_future(self._events.__aexit__(None, None, None))
            while not closing.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([closing])
            if isinstance(unsent := closing.exception(), RPCError):
                # Whatever the executor made of this, the fault is not its own.
                raise ApplicationError(
                    "The worker lost Temporal in mid-turn.", type=names.TURN_INTERRUPTED_ERROR
                ) from unsent
        if unsent:
            raise unsent
        if not activity.client().data_converter.external_storage:
            try:
                check_inline("The executor's status", stored_size(status.to_dict()))
            except Refusal as refusal:
                raise limit_reached(refusal.message) from None
        return status

    async def _execute(self) -> ExecutorStatus:
        events = self._events
        running = _RunningMethod(self._executor.execute, execute_context(self._task, self._turn), events)
        reporter = asyncio.create_task(events.report_waits())
        try:
            error = await asyncio.shield(running.done)
        except asyncio.CancelledError:
            reporter.cancel()
            return await self._break_off(running)
        finally:
            reporter.cancel()
        if error and not events.ended:
            raise error if isinstance(error, Exception) else ApplicationError(f"The executor raised {error!r}.")
        if error:
            activity.logger.warning("The executor raised after it had ended its task.", exc_info=error)
        if not events.status:
            raise ApplicationError("The executor returned without publishing a message, a task or an update.")
        return events.status

    async def _break_off(self, running: _RunningMethod) -> ExecutorStatus:
        details, events = activity.cancellation_details(), self._events
        try:
            if events.status and events.ended:
                return events.status
            # Only a cancel of the task reaches `cancel`. After a timeout or a shutdown, the turn may be run again.
            if details and details.cancel_requested:
                return await self._cancel()
        finally:
            await running.stop()
        # An ending that it published on being stopped tells of the interruption, and not of how the work went.
        raise ApplicationError("The worker was stopped in mid-turn.", type=names.TURN_INTERRUPTED_ERROR)

    async def _cancel(self) -> ExecutorStatus:
        events = self._events
        context = cancel_context(self._task, self._turn, events.status or self._turn.status)
        running = _RunningMethod(self._executor.cancel, context, events)
        await asyncio.wait([running.done], timeout=CANCEL_SECONDS)
        if not running.done.done():
            await running.stop()
        elif error := running.done.result():
            # Many executors say that they cannot cancel. `execute` is stopped regardless, as the SDK's handler does.
            activity.logger.warning("The executor's cancel raised %s.", type(error).__name__)
        status = events.status if events.status and events.ended else ExecutorStatus(state=State.CANCELED)
        return status.model_copy(update={"told_to_cancel": True})
