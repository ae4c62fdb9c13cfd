"""Interrupts the agent's code for a cancel, a deadline or a limit, but never inside `uncancelable()`.

A stop comes from the `a2a.cancel` signal, a native cancel of the workflow, the deadline's timer, or a limit that an
activity's chunks ran into. A proxy or an adopted agent also stops itself when the work behind it ends as canceled. All
go through `stop`, and the first to be accepted is the task's `cause`.

| State | Meaning | Next |
|---|---|---|
| Running | No stop so far. | Guarded, or Stopping. |
| Guarded | Inside `uncancelable()`. A cancel signal is refused before it gets here. | Running, or Deferred. |
| Deferred | A native cancel, deadline or limit came inside the block. | Stopping, or Released. |
| Stopping | `cause` is set, and the main coroutine was cancelled. No new block may begin. | Released. |
| Released | The agent's code has finished. A stop is still recorded, and interrupts nothing. | The ending. |

The agent unwinds as any cancelled coroutine does. `WorkflowRun.fail` then calls off its delegations, and ends the task
by `cause`: CANCELED for a cancel, and FAILED for the rest. An agent that returns all the same completes.

The races, and what settles each:

- A cancel and the start of a payment are in one workflow task. Whichever the workflow handles first wins: the cancel
  is refused, or entering the block raises. The payment is never cut off halfway.
- A deferred stop and a `return` straight after the block. The stop is taken up only when the agent waits again, so the
  task completes, as its payment did.
- Blocks follow each other with no wait between. Entering the next one takes the deferred stop up first.
- Several cancels arrive before the agent has unwound. Each is recorded, so that its sender gets a verdict and the
  record names everyone who asked. Only the first interrupts.
- A native cancel arrives before the agent starts, or while a continued run restores its task. `watch` finds it.
- The agent awaits an activity or a child that finishes in spite of the cancel. Temporal then gives it the outcome and
  forgets the cancel, so `_Interruptions` cancels that coroutine again at its next wait.
- Temporal evicts the run from its cache, which also cancels the main coroutine. That comes from outside the workflow,
  and is passed through unrecorded.
- A flush of the journal fails. The runtime calls `interrupt` directly, even inside `uncancelable()`. That is no stop:
  the workflow task fails, so nothing that the agent does as it unwinds is committed.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError, is_cancelled_exception

from ...contracts import names
from ...exceptions import TaskFailure
from ...internals.coroutines import awaited_by, waiters_of, waits_in_cleanup
from ...internals.temporal import intercept_cancel
from ...journal import entries as e
from ...journal.callers import TEMPORAL
from ...journal.model import timestamp
from ...journal.states import FailureKind
from .journal_writer import JournalWriter
from .waiting import being_collected, seconds_until, until

StopCause = e.CancelRequested | ApplicationError
"""A cancel, or the failure that the task ends with."""


class Cancellation:
    """The stop of one run: whether there is one, why, and when the agent gets it."""

    def __init__(self, journal: JournalWriter) -> None:
        self.cause: StopCause | None = None
        self._journal = journal
        self._main: asyncio.Task[object] | None = None
        self._interruptions = _Interruptions()
        self._guards = 0
        self._deferred: StopCause | None = None
        self._behind_deferred: list[e.CancelRequested] = []
        self._native_seen = False
        self._background: list[asyncio.Task[None]] = []
        deadline = journal.task.origin.deadline
        if deadline and deadline <= workflow.now():
            self.stop(_missed(deadline))
        elif deadline:
            self._background.append(asyncio.create_task(self._expire(deadline)))

    def watch(self, main: asyncio.Task[object]) -> None:
        """Routes the native cancel of the run's main coroutine through `stop`.

        Temporal delivers it by calling `cancel` on that task. Moving the agent to a task of its own would shield it
        too, but reorders the commands of runs that were in flight before the plugin was installed.
        """
        self._main = main
        self._note_native_cancel(delivered=True)
        intercept_cancel(main, self._note_native_cancel)

    def release(self) -> None:
        """The agent's code has finished, and there is nothing left to interrupt."""
        self._main = None
        self._interruptions.released = True

    def cancel(self, request: e.CancelRequested) -> None:
        """Takes a cancel from outside the run. It is recorded even if it is not the first stop."""
        if self._journal.task.cancel_requested:
            self._record_later(request)
        elif self._guards and self._deferred:
            self._behind_deferred.append(request)
        else:
            self.stop(request)

    def stop(self, cause: StopCause) -> None:
        """Interrupts the agent now or, inside `uncancelable()`, at its first wait after the block."""
        if not self._guards:
            if self._accept(cause):
                self.interrupt()
        elif not self._deferred:
            self._deferred = cause
            self._background.append(asyncio.create_task(self._stop_later()))

    def accept_deferred(self) -> bool:
        """Accepts the stop that waited for `uncancelable()` to end, if one did."""
        cause, self._deferred = self._deferred, None
        accepted = cause is not None and self._accept(cause)
        while self._behind_deferred:
            self._record_later(self._behind_deferred.pop(0))
        return accepted

    def interrupt(self) -> None:
        if self._main and self.cause:
            self._interruptions.interrupt(self._main)
        elif self._main:
            asyncio.Task.cancel(self._main)

    @contextmanager
    def outliving_a_stop(self) -> Iterator[None]:
        """Around a wait that Temporal resumes when it is cancelled, such as for a signal to be delivered."""
        running = not self.cause
        yield
        if running and self.cause:
            self._interruptions.repeat_for_current_task()

    @contextmanager
    def uncancelable(self) -> Iterator[None]:
        if not self._guards:
            # Blocks that follow each other with no wait between would put a stop off for ever.
            if self.accept_deferred() and asyncio.current_task() is not self._main:
                self.interrupt()
            if self.cause:
                self._interruptions.note_delivered()
                raise asyncio.CancelledError("The task was stopped before this step began.")
            self._journal.record(e.Guarded(uncancelable=True))
        self._guards += 1
        try:
            yield
        finally:
            self._guards -= 1
            if not (self._guards or being_collected()):
                self._journal.record(e.Guarded(uncancelable=False))

    def _accept(self, cause: StopCause) -> bool:
        """Records a cancel. True if this is the first stop."""
        if isinstance(cause, e.CancelRequested) and not self._journal.task.cancel_requested:
            self._journal.record(cause)
        if self.cause:
            return False
        self.cause = cause
        return True

    def _record_later(self, request: e.CancelRequested) -> None:
        if workflow.patched(names.LATER_CANCELS_PATCH):
            self._journal.record(request)

    def _note_native_cancel(self, *, delivered: bool = False) -> bool:
        """False if there is no new native cancel, as when `asyncio.timeout` cancels the main coroutine."""
        reason = workflow.cancellation_reason()
        if reason is None or self._native_seen:
            return False
        self._native_seen = True
        request = e.CancelRequested(reason=reason, by=TEMPORAL.name)
        if delivered:
            self._accept(request)
        elif self._main or not self._journal.task.cancel_requested:  # Otherwise the run has cancelled itself.
            self.cancel(request)
        return True

    async def _stop_later(self) -> None:
        # This wakes only once the agent waits again, so a return straight after the block still completes.
        await until(lambda: not self._guards)
        while self._guards:
            await until(lambda: not self._guards)
        if self._main and self.accept_deferred():
            self.interrupt()

    async def _expire(self, deadline: datetime) -> None:
        await workflow.sleep(seconds_until(deadline), summary="a2a: deadline")
        self.stop(_missed(deadline))


class _Interruptions:
    """Sees to it that a stop reaches each coroutine that it cancels.

    Cancelling a coroutine that awaits another task, as an activity's or a child's handle is, only cancels that task.
    If it ends in any other way, the coroutine has seen no cancel, and is owed one. It keeps the outcome, which may be
    a payment to undo, and runs on to its next wait. There it is cancelled before anything that it has just started
    leaves the workflow. If it returns instead, whatever awaits it is owed the cancel in turn.

    A wait in a `finally`, an `except` or the exit of an `async with` is passed over: a cancel that had been delivered
    in time would have let it finish too.

    All this happens in callbacks, so that no coroutine runs out of turn, and only a repeated cancel needs the patch.
    """

    def __init__(self) -> None:
        self.released = False
        self._reached: set[asyncio.Task[Any]] = set()
        """The coroutines that cancelling the main one cancelled at once."""
        self._owed: set[asyncio.Task[Any]] = set()
        self._watched: set[tuple[asyncio.Task[Any], asyncio.Future[Any]]] = set()

    def interrupt(self, main: asyncio.Task[Any]) -> None:
        # All of them, since a TaskGroup, or the agent's own cleanup, passes the cancel on later.
        cancels = {task: task.cancelling() for task in asyncio.all_tasks()}
        for awaited in {awaited_by(task) for task in cancels}:
            if awaited:
                self._watch(awaited)
        asyncio.Task.cancel(main)
        self._reached |= {task for task, before in cancels.items() if task.cancelling() > before}

    def repeat_for_current_task(self) -> None:
        task = asyncio.current_task()
        if task and task in self._reached:
            self._owed.add(task)
            asyncio.get_running_loop().call_soon(self._repeat, task)

    def note_delivered(self) -> None:
        """The current coroutine is about to get a `CancelledError` in another way."""
        self._owed -= {asyncio.current_task()}

    def _watch(self, awaited: asyncio.Future[Any]) -> None:
        cancels = {each: each.cancelling() for each in waiters_of(awaited) if (each, awaited) not in self._watched}
        if cancels:
            self._watched |= {(each, awaited) for each in cancels}
            # It runs after the waiters have woken, and before any task that they create has begun.
            awaited.add_done_callback(partial(self._check, cancels))

    def _check(self, cancels: dict[asyncio.Task[Any], int], awaited: asyncio.Future[Any]) -> None:
        error = asyncio.CancelledError() if awaited.cancelled() else awaited.exception()
        if error and (is_cancelled_exception(error) or not isinstance(error, Exception)):
            return
        for waiter, before in cancels.items():
            if waiter.cancelling() > before:
                self._owed.add(waiter)
                self._repeat(waiter)

    def _repeat(self, task: asyncio.Task[Any], _: object = None) -> None:
        if self.released or task.done() or task not in self._owed:
            return
        awaited = awaited_by(task)
        if not waits_in_cleanup(task):
            self._owed.remove(task)
            if workflow.patched(names.REPEATED_STOP_PATCH):
                while isinstance(awaited, asyncio.Task):
                    self._watch(awaited)
                    awaited = awaited_by(awaited)
                asyncio.Task.cancel(task)
        elif awaited:
            awaited.add_done_callback(partial(self._repeat, task))
        else:
            asyncio.get_running_loop().call_soon(self._repeat, task)


def _missed(deadline: datetime) -> TaskFailure:
    reason = f"The task's deadline, {timestamp(deadline)}, passed."
    return TaskFailure(reason, FailureKind.TIMEOUT, public=reason)
