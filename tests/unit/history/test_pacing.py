import asyncio
import itertools
import time
from types import SimpleNamespace

import pytest

from a2a_temporal.history import pacing
from a2a_temporal.history.pacing import RateLimit, SharedCalls


async def test_lanes_take_turns_however_many_wait_in_each(monkeypatch):
    monkeypatch.setattr(pacing, "_WINDOW", 0.01)
    # A clock that moves only when it is read, so that no pause of this process lets a call through without waiting.
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=itertools.count(step=0.001).__next__))
    rate, served = RateLimit(1), []

    async def call(*lane):
        await rate.take(*lane)
        served.append(lane[-1])

    rate.rest()
    await asyncio.gather(*(call(*lane) for lane in [("own", "flood")] * 6 + [("own", "sam")] + [("shared",)] * 2))
    assert served[:5] == ["flood", "shared", "sam", "shared", "flood"]


async def test_a_call_serves_only_those_who_asked_before_it_began_and_outlives_one_who_leaves():
    shared, begun, finish = SharedCalls(10), [], asyncio.Event()

    async def call():
        begun.append(None)
        number = len(begun)
        await finish.wait()
        return number

    def ask():
        return asyncio.create_task(shared.result("key", time.monotonic(), call))

    leaving, early = ask(), ask()
    while not begun:
        await asyncio.sleep(0.001)
    await asyncio.sleep(0.001)
    late = [ask(), ask()]
    leaving.cancel()
    finish.set()
    assert await asyncio.gather(early, *late) == [1, 2, 2]


async def test_a_failure_is_not_kept():
    shared, outcomes = SharedCalls(10), iter([0, 1])

    async def call():
        return 1 / next(outcomes)

    with pytest.raises(ZeroDivisionError):
        await shared.result("key", 0, call)
    assert await shared.result("key", 0, call) == 1
