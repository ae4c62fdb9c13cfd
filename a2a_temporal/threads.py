"""Keeps work on large values off the event loop."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from .protocol.sizes import is_large

T = TypeVar("T")

# One thread: with more, the loop would wait behind each of them for Python's lock, and none would finish sooner.
_THREAD = ThreadPoolExecutor(max_workers=1, thread_name_prefix="a2a-large")


async def off_loop(value: Any, work: Callable[[], T]) -> T:
    """Does work whose cost grows with `value`: at once if that is small, and otherwise in a thread."""
    if not is_large(value):
        return work()
    return await asyncio.get_running_loop().run_in_executor(_THREAD, partial(contextvars.copy_context().run, work))
