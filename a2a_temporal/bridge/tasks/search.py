"""Pages through a list for a person: narrowed by what they typed, forward and back, and never past its end.

Visibility finds an id or labels. It holds no words, so those are looked for in the histories of the waiting tasks that
the caller's own list gives. A task's words are the same for everyone, and are kept until the task changes.
"""

import asyncio
import contextlib
import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ...history.unreadable import UnreadableTask
from ...history.visibility.calls import PAGE
from ...history.visibility.finder import Found
from ...history.visibility.listing import ListedTask, TaskQuery
from ...protocol.states import WAITING, State
from ..gateway import TemporalGateway
from .listing import READS_AT_ONCE, Page, read_page, row_of, token_of
from .words import TaskWords, Terms

_READ_SECONDS = 10


class Results(NamedTuple):
    """One page of a list or a search."""

    page: Page
    token: str
    """Of this page, which is an earlier one than was asked for if that has become empty."""
    unsearched: int
    """Waiting tasks whose words were not looked at: there was no time, or there are too many."""


async def search(
    gateway: TemporalGateway,
    query: TaskQuery,
    typed: str,
    size: int,
    token: str = "",
    *,
    back: bool = False,
    oldest: bool = False,
) -> Results:
    """The page with this token, or with `back` the one before it."""
    terms = Terms.read(typed)
    if token:
        row_of(token)  # A wrong token is refused before any history is read.
    await gateway.prepare()
    pages = _Pages(gateway, query, size, oldest)
    if typed:
        await pages.narrow(terms)
    if back and token:
        token = await pages.token_before(token)
    page = await pages.read(token)
    while token and not (page.rows or page.next_token):
        token = await pages.token_before(token)
        page = await pages.read(token)
    return Results(page, token, pages.unsearched)


class _Pages:
    """The pages of one request. Its calls share one time of asking, so a shared list is read for it only once."""

    def __init__(self, gateway: TemporalGateway, query: TaskQuery, size: int, oldest: bool) -> None:
        self._gateway = gateway
        self._query = query
        self._size = size
        self._oldest = oldest
        self._asked_at = time.monotonic()
        self._matches: list[ListedTask] | None = None
        self.unsearched = 0

    async def narrow(self, terms: Terms) -> None:
        """To an id or to labels if those find anything, and otherwise to words."""
        whole = self._query
        if terms.id_prefix or (terms.labels and not terms.words):
            self._query = replace(whole, id_prefix=terms.id_prefix, labels=terms.labels)
            if (await self._find(self._size + 1, None, self._oldest)).rows:
                return
        self._query = whole
        waiting, total = await self._waiting()
        words = await self._read_words(waiting)
        self._matches = [row for row, read in words.items() if read and read.match(terms)]
        self.unsearched = total - len(words)

    async def read(self, token: str) -> Page:
        found = await self._find(self._size + 1, row_of(token) if token else None, self._oldest)
        return await read_page(self._gateway, self._query, found, self._size, self._asked_at, oldest=self._oldest)

    async def token_before(self, token: str) -> str:
        """A token is the last row of the page before, so this reads one page the other way from it."""
        last = row_of(token)
        # That row may have left the list, so the read starts just beyond it and counts it only if it is still there.
        just_beyond = last._replace(task_id=f"{last.task_id}~" if self._oldest else last.task_id[:-1])
        rows, _ = await self._find(self._size + 1, just_beyond, not self._oldest)
        return token_of(rows[self._size]) if len(rows) > self._size else ""

    async def _find(self, limit: int, after: ListedTask | None, oldest: bool) -> Found:
        if self._matches is None:
            async with self._gateway.reaching_temporal():
                return await self._gateway.finder.find(self._query, limit, self._asked_at, after, oldest=oldest)
        beyond = [row for row in self._matches if not after or (row > after if oldest else row < after)]
        return Found(sorted(beyond, reverse=not oldest)[:limit], len(self._matches))

    async def _waiting(self) -> Found:
        """All of a shared list, or the first reply's worth of a longer one."""
        query, finder = self._query, self._gateway.finder
        if query.state and query.state not in WAITING:
            return Found([], 0)
        if not (query.waiting_for_caller or query.state):
            query = replace(query, state=State.INPUT_REQUIRED)
        async with self._gateway.reaching_temporal():
            listed = await finder.listed(query, self._asked_at)
            if listed is None:
                return await finder.find(query, PAGE, self._asked_at, oldest=self._oldest)
        rows = [ListedTask(task.updated, task.id) for task in listed]
        return Found(sorted(rows, reverse=not self._oldest), len(rows))

    async def _read_words(self, rows: list[ListedTask]) -> dict[ListedTask, TaskWords | None]:
        """As many as there is time for. The next search starts with those kept, and so gets further."""
        found: dict[ListedTask, TaskWords | None] = {}
        left = iter(rows)

        async def read_on() -> None:
            for row in left:
                found[row] = await self._gateway.words.result(row, 0, partial(self._words_of, row.task_id))

        readers = [asyncio.create_task(read_on()) for _ in range(READS_AT_ONCE)]
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*readers), _READ_SECONDS)
        finally:
            for reader in readers:
                reader.cancel()
        return found

    async def _words_of(self, task_id: str) -> TaskWords | None:
        try:
            stream = await self._gateway.read(task_id)
        except UnreadableTask:
            return None
        return TaskWords.of(stream.task) if stream else None
