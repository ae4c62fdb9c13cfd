"""Interrupts the agent's code, for a cancel, a deadline or a limit, but never inside `uncancelable()`."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from ...exceptions import TaskFailure
from ...internals.temporal import intercept_cancel
from ...journal import entries as e
from ...journal.callers import TEMPORAL
from ...journal.model import timestamp
from ...journal.states import FailureKind
from .journal_writer import JournalWriter
from .waiting import being_collected, until

StopCause = e.CancelRequested | ApplicationError
"""A cancel, or the failure that the task ends with."""


class Cancellation:
    def __init__(self, journal: JournalWriter) -> None:
        self.cause: StopCause | None = None
        self._journal = journal
        self._main: asyncio.Task[object] | None = None
        self._guards = 0
        self._deferred: StopCause | None = None
        self._native_seen = False
        self._background: list[asyncio.Task[None]] = []
        if deadline := journal.task.origin.deadline:
            if deadline <= workflow.now():
                self.stop(_missed(deadline))
            else:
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

    def stop(self, cause: StopCause) -> None:
        if not self._guards:
            if self._accept(cause):
                self.interrupt()
        elif not self._deferred:
            self._deferred = cause
            self._background.append(asyncio.create_task(self._stop_later()))

    def catch_up(self) -> bool:
        """Accepts the stop that waited for `uncancelable()` to end, if one did."""
        cause, self._deferred = self._deferred, None
        return cause is not None and self._accept(cause)

    def interrupt(self) -> None:
        if self._main:
            asyncio.Task.cancel(self._main)

    @contextmanager
    def uncancelable(self) -> Iterator[None]:
        if not self._guards:
            # Blocks that follow each other with no wait between would put a stop off for ever.
            if self.catch_up() and asyncio.current_task() is not self._main:
                self.interrupt()
            if self.cause:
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
        if isinstance(cause, e.CancelRequested) and not self._journal.task.cancel_requested:
            self._journal.record(cause)
        if self.cause:
            return False
        self.cause = cause
        return True

    def _note_native_cancel(self, *, delivered: bool = False) -> bool:
        reason = workflow.cancellation_reason()
        if reason is None or self._native_seen:
            return False
        self._native_seen = True
        (self._accept if delivered else self.stop)(e.CancelRequested(reason=reason, by=TEMPORAL.name))
        return True

    async def _stop_later(self) -> None:
        # This wakes only once the agent waits again, so a return straight after the block still completes.
        await until(lambda: not self._guards)
        while self._guards:
            await until(lambda: not self._guards)
        if self._main and self.catch_up():
            self.interrupt()

    async def _expire(self, deadline: datetime) -> None:
        await workflow.sleep(max((deadline - workflow.now()).total_seconds(), 0.001), summary="a2a: deadline")
        self.stop(_missed(deadline))


def _missed(deadline: datetime) -> TaskFailure:
    reason = f"The task's deadline, {timestamp(deadline)}, passed."
    return TaskFailure(reason, FailureKind.TIMEOUT, public=reason)
