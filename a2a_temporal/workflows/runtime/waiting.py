"""Waits that a cancel of the whole run does not break."""

import asyncio
import contextlib
import sys
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ApplicationError

T = TypeVar("T")


async def until(condition: Callable[[], object], timeout: float | None = None) -> None:
    """Returns once the condition holds or the time is up, and only after all runnable code has had its turn.

    `wait_condition` also raises when a native cancel arrived during the wait, though nothing cancelled the waiter:
    that would undo the deferral that `uncancelable()` promises.
    """
    arrived_before = workflow.cancellation_reason() is not None
    waiter = asyncio.current_task()
    assert waiter
    cancels = waiter.cancelling()
    try:
        await workflow.wait_condition(lambda: bool(condition()), timeout=timeout)
    except TimeoutError:
        pass
    except asyncio.CancelledError:
        arrived = workflow.cancellation_reason() is not None and not arrived_before
        if not arrived or waiter.cancelling() > cancels:
            raise


def seconds_until(moment: datetime) -> float:
    """For a timer, which must be above zero."""
    return max((moment - workflow.now()).total_seconds(), 0.001)


def being_collected() -> bool:
    """In a `finally`: the garbage collector is closing a stopped worker's coroutine, perhaps amid another workflow."""
    return isinstance(sys.exception(), GeneratorExit)


async def shielded(work: Awaitable[T]) -> T:
    """Finishes the work even if the waiter is cancelled. An eviction still ends it: Temporal then refuses to wait."""
    future = asyncio.ensure_future(work)
    while not future.done():
        with contextlib.suppress(asyncio.CancelledError):
            await workflow.wait_condition(future.done)
    return future.result()


async def signal_workflow(workflow_id: str, run_id: str | None, signal: str, *values: Any) -> bool:
    """False if that workflow has closed."""
    try:
        await workflow.get_external_workflow_handle(workflow_id, run_id=run_id).signal(signal, args=values)
    except ApplicationError:
        return False
    return True
