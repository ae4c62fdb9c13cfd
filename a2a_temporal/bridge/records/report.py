"""The report over a range of time, from the journals of the tasks that the caller may see."""

import asyncio
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime

from ...history.listing import Search, count, within_range
from ...journal.callers import Caller
from ...journal.model import Record, to_millisecond
from ...journal.records.report import Report, Tally
from ...protocol.errors import Cause, Refusal
from ..bridge import Bridge
from .lookup import find_task, from_the_start

MAX_RUNS = 10_000
_READS_AT_ONCE = 8


class Wanted(Record):
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    agent: str = ""


async def report(bridge: Bridge, caller: Caller, wanted: Wanted) -> Report:
    engine, now = bridge.engine, datetime.now(UTC)
    until = to_millisecond(min(within_range(wanted.until or now), now))
    since = to_millisecond(within_range(wanted.since or until - timedelta(days=7)))
    if since >= until:
        raise Refusal(Cause.INVALID_PARAMS, "since: must be in the past, and before until.")
    agents = [bridge.handler(wanted.agent).declaration.name] if wanted.agent else list(bridge.handlers)
    search = Search(caller=caller, agents=agents, open_between=(since, until))
    await engine.prepare()
    async with engine.reaching_temporal():
        if (runs := await count(engine.client, search)) > MAX_RUNS:
            raise Refusal(
                Cause.INVALID_PARAMS,
                f"The range holds {runs:,} tasks, and a report reads at most {MAX_RUNS:,}. "
                "Choose a shorter range, or one agent.",
            )
        unread = {run.id async for run in engine.client.list_workflows(search.query())}
    tally = Tally(since, until)

    async def read() -> None:
        while unread:
            if feed := await find_task(bridge, caller, unread.pop()):
                tail = (await from_the_start(bridge, feed)).tail
                tally.add(tail.task, tail.entries, tail.base)

    try:
        await asyncio.gather(*(read() for _ in range(_READS_AT_ONCE)))
    finally:
        unread.clear()  # After one reader's refusal the others stop too.
    return tally.report()
