"""Heartbeats for the activities that wait on something outside. Without them, no cancel reaches an activity."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from temporalio import activity


@contextlib.contextmanager
def heartbeating(interval: float = 1, details: Callable[[], list[Any]] = list) -> Iterator[None]:
    """Heartbeats every `interval` seconds until the block ends. The SDK sends only as many as the timeout needs."""

    async def beat() -> None:
        while True:
            await asyncio.sleep(interval)
            activity.heartbeat(*details())

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()
