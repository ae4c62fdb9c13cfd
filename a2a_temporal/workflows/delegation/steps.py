"""Starts the remote activities, and waits for concurrent steps."""

import asyncio
from collections.abc import Coroutine
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy

from ...contracts import names
from ...contracts.remote import HEARTBEAT_TIMEOUT, ChooseInput, ChooseResult, RemoteAddress
from ...journal.model import JsonModel
from ..runtime.run import side_queue
from ..runtime.waiting import until

T = TypeVar("T")

# Only an attempt that stays with a remote task lasts this long, and the next one carries on.
_LONGEST_ATTEMPT = timedelta(days=7)


def start(
    name: str,
    request: JsonModel,
    summary: str,
    *,
    max_attempts: int = 0,
    within: timedelta | None = None,
    heartbeat_timeout: float | None = None,
) -> asyncio.Task[Any]:
    handle = workflow.start_activity(
        name,
        request.to_dict(),
        task_queue=side_queue(),
        summary=summary[:100],
        schedule_to_close_timeout=within,
        start_to_close_timeout=_LONGEST_ATTEMPT,
        heartbeat_timeout=timedelta(seconds=heartbeat_timeout) if heartbeat_timeout else HEARTBEAT_TIMEOUT,
        # After a crash, the heartbeat timeout and this interval add up to just over ten seconds. By then Temporal has
        # given up on the dead worker's sticky queue, and the result does not wait there for ten more.
        retry_policy=RetryPolicy(
            initial_interval=timedelta(seconds=2), backoff_coefficient=1, maximum_attempts=max_attempts
        ),
    )
    handle.add_done_callback(ignore_error)
    return handle


async def choose(wanted: ChooseInput, summary: str) -> ChooseResult:
    return ChooseResult.model_validate(await start(names.CHOOSE_ACTIVITY, wanted, summary))


def cancel(target: RemoteAddress, **limits: Any) -> asyncio.Task[Any]:
    return start(names.CANCEL_REMOTE_ACTIVITY, target, f"cancel at {target.remote}", **limits)


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    task = asyncio.create_task(work)
    task.add_done_callback(ignore_error)
    return task


async def race(wanted: Coroutine[Any, Any, T], other: Coroutine[Any, Any, object]) -> tuple[T] | None:
    """The result of `wanted`, or None if `other` finishes first. Whichever is left is cancelled."""
    first, second = spawn(wanted), spawn(other)
    try:
        await until(lambda: first.done() or second.done())
    finally:
        first.cancel()
        second.cancel()
    await until(lambda: first.done() and second.done())
    if not second.cancelled():
        second.result()
    return None if first.cancelled() else (first.result(),)


def ignore_error(task: asyncio.Task[Any]) -> None:
    """A step that was abandoned ends in an error that nobody reads, and asyncio would log that."""
    if not task.cancelled():
        task.exception()
