"""The report over a range of time, from the journals of the tasks that the caller may see."""

import asyncio
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime

from ...history.stand_in import Unreadable
from ...history.stream import TaskEventStream
from ...history.unreadable import UnreadableTask
from ...history.visibility.listing import TaskQuery, within_range
from ...journal.callers import Caller
from ...journal.model import JsonModel, to_millisecond
from ...journal.records.report import Report, ReportBuilder
from ...protocol.errors import Cause, Refusal
from ..bridge import Bridge
from ..tasks.listing import READS_AT_ONCE

MAX_RUNS = 10_000


class ReportQuery(JsonModel):
    """The query string of `/records/report`. By default: the last seven days, and all agents."""

    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    agent: str = ""


async def report(bridge: Bridge, caller: Caller, query: ReportQuery) -> Report:
    gateway = bridge.gateway
    now = datetime.now(UTC)
    until = to_millisecond(min(within_range(query.until or now), now))
    since = to_millisecond(within_range(query.since or until - timedelta(days=7)))
    if since >= until:
        raise Refusal(Cause.INVALID_PARAMS, "since: must be in the past, and before until.")
    agents = [bridge.handler(query.agent).definition.name] if query.agent else list(bridge.handlers)
    search = TaskQuery(caller=caller, agents=agents, open_between=(since, until))
    await gateway.prepare()
    async with gateway.reaching_temporal():
        unread, runs = await gateway.finder.all_ids(search, MAX_RUNS)
        if runs > MAX_RUNS:
            reason = f"The range holds {runs:,} tasks, and a report reads at most {MAX_RUNS:,}."
            raise Refusal(Cause.INVALID_PARAMS, f"{reason} Choose a shorter range, or one agent.")
        if gateway.archive:
            await _add_archived(unread, gateway.archive.find(caller, agents, since, until))
    builder = ReportBuilder(since, until)

    async def read() -> None:
        while unread:
            found = await gateway.look_up(caller, unread.pop(), bridge.handlers)
            if isinstance(found, Unreadable):
                builder.leave_out(found.id, found.agent, found.error.reason)
            elif found:
                await add(found)

    async def add(stream: TaskEventStream) -> None:
        try:
            follower = (await gateway.reaching_back(stream, 0)).follower
        except UnreadableTask as error:  # One of its earlier runs.
            builder.leave_out(stream.task.id, stream.task.origin.agent, error.reason)
        else:
            builder.add(follower.task, follower.entries, follower.base)

    try:
        await asyncio.gather(*(read() for _ in range(READS_AT_ONCE)))
    finally:
        unread.clear()  # After one reader's refusal the others stop too.
    return builder.report()


async def _add_archived(task_ids: set[str], archived: AsyncIterator[str]) -> None:
    async for task_id in archived:
        task_ids.add(task_id)
        if len(task_ids) > MAX_RUNS:
            reason = f"The range holds over {MAX_RUNS:,} tasks, which is the most that a report reads."
            raise Refusal(Cause.INVALID_PARAMS, f"{reason} Choose a shorter range, or one agent.")
