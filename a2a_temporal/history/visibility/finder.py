"""Finds a page of one caller's tasks in few calls.

SQL stores cannot sort by our attribute, and Temporal Cloud cannot sort at all. Temporal gives open runs first, newest
start first. So a query that the shared lists cannot answer is narrowed by time until one reply holds the whole page.
"""

import asyncio
import time
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from temporalio.client import Client

from ...journal.model import to_millisecond
from . import calls
from .calls import KEPT_SECONDS, Asker, VisibilityCalls
from .indexed import IndexedTask
from .keywords import KeywordLists
from .listing import ListedTask, TaskQuery, updated_between

_MILLISECOND = timedelta(milliseconds=1)
_PAGES_READ_WHOLE = 3
_LONGEST_GUESS = timedelta(days=3_650)


class Found(NamedTuple):
    """Some rows in order, and how many tasks match in all."""

    rows: list[ListedTask]
    total: int


class _Best:
    """The first `limit` rows after the cursor, among those seen so far."""

    def __init__(self, limit: int, after: ListedTask | None, oldest: bool) -> None:
        self.limit, self.after, self.oldest = limit, after, oldest
        self.rows: list[ListedTask] = []

    @property
    def last(self) -> datetime | None:
        """The time of the page's last row, once the page is full."""
        return self.rows[-1].updated if len(self.rows) == self.limit else None

    def add(self, tasks: Iterable[IndexedTask]) -> None:
        times = {row.task_id: row.updated for row in self.rows} | {task.id: task.updated for task in tasks}
        ordered = sorted(zip(times.values(), times, strict=True), reverse=not self.oldest)
        after = self.after
        beyond = (row for row in ordered if not after or (row > after if self.oldest else row < after))
        self.rows = [ListedTask(*row) for row in islice(beyond, self.limit)]


class TaskFinder:
    """Answers the queries of all the callers of a bridge, within its budget of list and count calls."""

    def __init__(self, client: Client, calls_per_second: int = 3, scope: str = "") -> None:
        self.calls = VisibilityCalls(client, calls_per_second, scope)
        self._lists = KeywordLists(self.calls)

    async def find(
        self, search: TaskQuery, limit: int, asked_at: float, after: ListedTask | None = None, *, oldest: bool = False
    ) -> Found:
        """The next `limit` rows after the cursor, newest first unless `oldest`. Raises `ListsBusy`."""
        best = _Best(limit, after, oldest)
        tasks = await self.listed(search, asked_at)
        if tasks is not None:
            best.add(tasks)
            return Found(best.rows, len(tasks))
        asker = Asker((search.caller.tenant, search.caller.name), asked_at)
        await (self._oldest if oldest else self._newest)(search.query(), best, asker)
        if not after and not best.last:
            return Found(best.rows, len(best.rows))
        # Whoever pages through a list has had its total a moment ago.
        counter = asker._replace(at=asked_at - KEPT_SECONDS) if after else asker
        return Found(best.rows, await self.calls.count(search.query(), counter))

    async def counts(self, searches: Sequence[TaskQuery], asker: Asker) -> list[int]:
        """Those that need a call of their own go one after another, so that none waits out its time in the queue."""
        lists = await asyncio.gather(*(self.listed(search, asker.at) for search in searches))
        return [
            await self.calls.count(search.query(), asker) if tasks is None else len(tasks)
            for search, tasks in zip(searches, lists, strict=True)
        ]

    async def all_ids(self, search: TaskQuery, most: int) -> tuple[set[str], int]:
        """The ids, and the number of runs. If that is above `most`, the ids are not all there."""
        query = search.query()
        asker = Asker("reports", time.monotonic())
        page = await self.calls.rows(query, calls.PAGE, b"", asker)
        runs = await self.calls.count(query, asker) if page.token else len(page.tasks)
        ids = {task.id for task in page.tasks}
        while page.token and runs <= most:
            page = await self.calls.rows(query, calls.PAGE, page.token, asker)
            ids.update(task.id for task in page.tasks)
        return ids, runs

    async def listed(self, search: TaskQuery, asked_at: float) -> list[IndexedTask] | None:
        """All that match, from the shared lists. None if those are too long."""
        keywords = search.keywords()
        tasks = await self._lists.tasks_with(keywords, search.question_keywords(), asked_at) if keywords else None
        return None if tasks is None else list({task.id: task for task in search.select(tasks)}.values())

    async def _newest(self, query: str, best: _Best, asker: Asker) -> None:
        """Temporal's order is close to this one, so the first few rows give a bound that leaves little more."""
        before = best.after.updated + _MILLISECOND if best.after else None
        size = best.limit + max(best.limit // 2, 25)
        since, token = None, b""
        while True:
            page = await self.calls.rows(query + updated_between(since, before), size, token, asker)
            best.add(page.tasks)
            if not page.token:
                return
            token = page.token if best.last == since else b""
            since, size = best.last, calls.PAGE

    async def _oldest(self, query: str, best: _Best, asker: Asker) -> None:
        """Temporal's order is the reverse of this one, so this looks for a time before which about half a reply lies.

        Every row before `since` has been seen, and the page ends before `end`. The next time to try is estimated from
        how many rows lie between the two.
        """
        since = best.after.updated if best.after else None
        before: datetime | None = None
        end: datetime | None = None
        while True:
            page = await self.calls.rows(query + updated_between(since, before), calls.PAGE, b"", asker)
            best.add(page.tasks)
            if not page.token:
                if before is None or before == end or (best.last and best.last < before):
                    return None
                assert end
                since, before = before, _part_way(before, end, 0.5)
                continue
            tighter = best.last + _MILLISECOND if best.last else end
            left = await self.calls.count(query + updated_between(since, tighter), asker)
            if not tighter or tighter == end or left <= _PAGES_READ_WHOLE * calls.PAGE:
                return await self._read_whole(query + updated_between(since, tighter), best, asker)
            end = tighter
            # With nothing known of the beginning, the rows that are left are taken to be as dense as those just seen.
            times = [task.updated for task in page.tasks]
            start = since or end - min((max(times) - min(times)) * (left / len(times)), _LONGEST_GUESS)
            before = _part_way(start, end, calls.PAGE / 2 / left)

    async def _read_whole(self, query: str, best: _Best, asker: Asker) -> None:
        token = b""
        while True:
            page = await self.calls.rows(query, calls.PAGE, token, asker)
            best.add(page.tasks)
            token = page.token
            if not token:
                return


def _part_way(start: datetime, end: datetime, part: float) -> datetime:
    """A whole millisecond after `start`, and no later than `end`."""
    return min(to_millisecond(start + (end - start) * part) + _MILLISECOND, end)
