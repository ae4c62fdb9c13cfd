"""The report over a range of time, from the journals of the tasks that the caller may see."""

import asyncio
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime

from ...history.listing import TaskQuery, count, within_range
from ...journal.callers import Caller
from ...journal.model import JsonModel, to_millisecond
from ...journal.records.report import Report, ReportBuilder
from ...protocol.errors import Cause, Refusal
from ..bridge import Bridge
from .lookup import find_task, from_the_start

MAX_RUNS = 10_000
_READS_AT_ONCE = 8


class ReportQuery(JsonModel):
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    agent: str = ""


async def report(bridge: Bridge, caller: Caller, wanted: ReportQuery) -> Report:
    gateway, now = bridge.gateway, datetime.now(UTC)
    until = to_millisecond(min(within_range(wanted.until or now), now))
    since = to_millisecond(within_range(wanted.since or until - timedelta(days=7)))
    if since >= until:
        raise Refusal(Cause.INVALID_PARAMS, "since: must be in the past, and before until.")
    agents = [bridge.handler(wanted.agent).definition.name] if wanted.agent else list(bridge.handlers)
    search = TaskQuery(caller=caller, agents=agents, open_between=(since, until))
    await gateway.prepare()
    async with gateway.reaching_temporal():
        if (runs := await count(gateway.client, search)) > MAX_RUNS:
            raise Refusal(
                Cause.INVALID_PARAMS,
                f"The range holds {runs:,} tasks, and a report reads at most {MAX_RUNS:,}. "
                "Choose a shorter range, or one agent.",
            )
        unread = {run.id async for run in gateway.client.list_workflows(search.query())}
    tally = ReportBuilder(since, until)

    async def read() -> None:
        while unread:
            if stream := await find_task(bridge, caller, unread.pop()):
                follower = (await from_the_start(bridge, stream)).follower
                tally.add(follower.task, follower.entries, follower.base)

    try:
        await asyncio.gather(*(read() for _ in range(_READS_AT_ONCE)))
    finally:
        unread.clear()  # After one reader's refusal the others stop too.
    return tally.report()
