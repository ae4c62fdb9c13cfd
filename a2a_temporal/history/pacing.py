"""Two ways to ask Temporal less often: a rate that callers take turns at, and calls that they share."""

import asyncio
import contextlib
import time
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")

_WINDOW = 1.05  # A little over a second, so that calls which bunch up on the network still keep to the rate.


class RateLimit:
    """Lets at most `per_second` calls start in any one second."""

    def __init__(self, per_second: int) -> None:
        self._starts: deque[float] = deque(maxlen=per_second)
        self._per_second = per_second
        self._queues: weakref.WeakValueDictionary[tuple[Hashable, ...], asyncio.Lock] = weakref.WeakValueDictionary()

    async def take(self, *lane: Hashable) -> None:
        """Waits for a turn. Lanes take turns, however many wait in each, and so do the lanes within one.

        So `take("a")` gets every other turn, whatever waits as `take("b", 1)`, `take("b", 2)` and so on.
        """
        async with contextlib.AsyncExitStack() as held:
            # A lock serves in order of arrival, and only the head of each lane queues for the next one up.
            for depth in range(len(lane), -1, -1):
                await held.enter_async_context(self._queues.setdefault(lane[:depth], asyncio.Lock()))
            while self._seconds_to_wait() > 0:
                await asyncio.sleep(self._seconds_to_wait())
            self._starts.append(time.monotonic())

    def rest(self) -> None:
        """Lets no call start for a second."""
        self._starts.extend([time.monotonic()] * self._per_second)

    def _seconds_to_wait(self) -> float:
        return self._starts[0] + _WINDOW - time.monotonic() if len(self._starts) == self._per_second else 0


class Answer(NamedTuple, Generic[T]):
    """What a shared call gave. It serves those who asked no later than `serves_until`, on the monotonic clock."""

    value: T
    serves_until: float


class SharedCalls:
    """Keeps one call under way for each key, and gives its answer to everyone for whom it is new enough.

    A call that began after a request arrived is as good as one made for that request. So sharing alone makes nothing
    stale: whoever comes too late for one call shares the next.
    """

    def __init__(self, kept_seconds: float) -> None:
        self._kept_seconds = kept_seconds
        self._calls: dict[Hashable, asyncio.Task[Answer[Any]]] = {}

    async def answer(self, key: Hashable, asked_at: float, call: Callable[[], Coroutine[Any, Any, Answer[T]]]) -> T:
        """For a call that says itself whom its answer serves."""
        while True:
            shared = self._calls.get(key)
            if not shared:
                shared = self._calls[key] = asyncio.create_task(call())
                shared.add_done_callback(partial(self._finished, key))
            answer: Answer[T] = await asyncio.shield(shared)  # One who leaves must not end it for the others.
            if answer.serves_until >= asked_at:
                return answer.value
            self._forget(key, shared)

    async def result(self, key: Hashable, asked_at: float, call: Callable[[], Awaitable[T]]) -> T:
        """The result of a call that began at `asked_at` or later."""

        async def timed() -> Answer[T]:
            began = time.monotonic()
            return Answer(await call(), began)

        return await self.answer(key, asked_at, timed)

    def _finished(self, key: Hashable, call: asyncio.Task[Answer[Any]]) -> None:
        if call.cancelled() or call.exception():
            self._forget(key, call)
        else:
            # Weakly, so that the timer does not keep an answer that has been replaced.
            asyncio.get_running_loop().call_later(self._kept_seconds, self._expire, key, weakref.ref(call))

    def _expire(self, key: Hashable, call: Callable[[], object]) -> None:
        self._forget(key, call())

    def _forget(self, key: Hashable, call: object) -> None:
        if call and self._calls.get(key) is call:
            del self._calls[key]
