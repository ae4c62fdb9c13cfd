"""Heartbeats for the activities that wait on something outside, and the lease that fences what they send.

Without heartbeats no cancel reaches an activity. With them, Temporal gives up on an attempt that is silent for its
heartbeat timeout, and the workflow goes on without it. That attempt may only have been frozen or cut off, and wakes up
believing that it still has the work. So it calls `check_lease` just before anything that has an effect.

`activity.heartbeat` proves nothing: it is throttled, and its reply is not passed on. The lease counts only from the
moment when Temporal started the attempt, or acknowledged a heartbeat that was sent to it directly. For half the timeout
after that, the attempt cannot have timed out, and a check costs nothing. Later, a check asks Temporal.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

_RPC_TIMEOUT = timedelta(seconds=5)
_RETRY_SECONDS = 0.5
_SHORTEST_SECONDS = 2


class LeaseLost(ApplicationError):
    """Temporal has given up on this attempt, or was asked to cancel it. It must have no further effect."""

    def __init__(self) -> None:
        text = "The attempt was timed out or canceled, so it went no further."
        super().__init__(text, type="LeaseLost", category=ApplicationErrorCategory.BENIGN)


class _Lease:
    """One attempt's knowledge of whether Temporal still counts on it."""

    def __init__(self, details: Callable[[], list[Any]]) -> None:
        self.lost = False
        self._info = activity.info()
        self._details = details
        self._renewed_monotonic = time.monotonic()
        # By Temporal's clock, because the worker may have been frozen between its poll and this line.
        self._renewed_wall = self._info.started_time.timestamp()

    async def check(self) -> None:
        # A loop, because the worker may be frozen again while Temporal's answer is on its way.
        while not self.lost and self._age() >= self._trusted_seconds():
            await self._renew()
        if self.lost:
            activity.logger.warning("This attempt is over, so it goes no further. Was the worker frozen or cut off?")
            raise LeaseLost

    def _age(self) -> float:
        """By both clocks: the monotonic one may stand still in a paused machine, and the other may be set back."""
        return max(time.monotonic() - self._renewed_monotonic, abs(time.time() - self._renewed_wall))

    def _trusted_seconds(self) -> float:
        """Half the time from the last renewal to the first timeout that could follow it."""
        info = self._info
        seconds = info.heartbeat_timeout.total_seconds() if info.heartbeat_timeout else math.inf
        limits = (
            (info.started_time, info.start_to_close_timeout),
            (info.scheduled_time, info.schedule_to_close_timeout),
        )
        for since, timeout in limits:
            if timeout:  # No heartbeat extends these. The floor lets a check end when our clock is ahead of Temporal's.
                left = (since + timeout).timestamp() - self._renewed_wall
                seconds = min(seconds, max(left, _SHORTEST_SECONDS))
        return seconds / 2

    async def _renew(self) -> None:
        handle = activity.client().get_async_activity_handle(task_token=self._info.task_token)
        asked_monotonic = time.monotonic()
        asked_wall = time.time()
        try:
            await handle.heartbeat(*self._details(), rpc_timeout=_RPC_TIMEOUT)
        except AsyncActivityCancelledError:
            self.lost = True
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                self.lost = True
            else:  # The attempt may still be wanted, and giving it up would leave its message in doubt.
                await asyncio.sleep(_RETRY_SECONDS)
        else:
            self._renewed_monotonic = asked_monotonic
            self._renewed_wall = asked_wall


_lease: ContextVar[_Lease | None] = ContextVar("lease", default=None)


@contextlib.contextmanager
def heartbeating(interval: float | Callable[[], float] = 1, details: Callable[[], list[Any]] = list) -> Iterator[None]:
    """Heartbeats every `interval` seconds until the block ends. The SDK sends only as many as the timeout needs.

    The block holds the attempt's lease, and so does a task that is created in it, until the block ends.
    """

    async def beat() -> None:
        while True:
            await asyncio.sleep(interval() if callable(interval) else interval)
            activity.heartbeat(*details())

    lease = _Lease(details)
    token = _lease.set(lease)
    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()
        lease.lost = True
        _lease.reset(token)


async def check_lease() -> None:
    """Raises `LeaseLost` unless Temporal still counts on this attempt. Outside `heartbeating` it does nothing.

    If that is in doubt and Temporal is out of reach, it waits until Temporal answers.
    """
    lease = _lease.get()
    if lease:
        await lease.check()


async def check_lease_before_writing(event: str, _: object) -> None:
    """For httpcore's `trace` extension, which calls it after signing in, resolving, connecting and waiting."""
    if event.endswith((".send_request_headers.started", ".send_request_body.started")):
        await check_lease()
