"""Lists all the tasks that have a keyword, for many keywords in one call.

A keyword's list is the same whoever asks, so one read of `asks-role managers` serves every manager's inbox. And all the
keywords that are wanted while a call waits for its turn go into that call, so a hundred people with a hundred roles
cost what one does. The lists hold ids, states and digests, and never leave the bridge: `TaskQuery.select` picks each
caller's rows from them, and each row that is shown is checked again against its own history.

A keyword with too many tasks is crowded. It is taken out of its batch, and its askers make queries of their own.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from ..pacing import Answer, SharedCalls
from .calls import KEPT_SECONDS, VisibilityCalls, reuse_seconds
from .indexed import IndexedTask
from .listing import with_keywords

MOST_TASKS = 250
MOST_WAITING = 5_000
"""For the keywords of open questions. Their lists are worth more calls, since a whole team asks for each."""

_BATCH = 200
_CROWDED_SECONDS = 60

_Lists = dict[str, Answer[list[IndexedTask] | None]]


@dataclass
class _Batch:
    """The keywords of one call, each with the most tasks that it may have."""

    limits: dict[str, int] = field(default_factory=dict)
    read: asyncio.Task[_Lists] = field(init=False)


class KeywordLists:
    """The lists that all the callers of a bridge share."""

    def __init__(self, calls: VisibilityCalls) -> None:
        self._calls = calls
        self._shared = SharedCalls(KEPT_SECONDS)
        self._open: _Batch | None = None
        self._crowded: set[str] = set()

    async def tasks_with(
        self, keywords: Collection[str], waiting: Collection[str], asked_at: float
    ) -> list[IndexedTask] | None:
        """Every task with any of the keywords, some perhaps twice. None if a keyword is crowded.

        `waiting` says which of them belong to open questions.
        """
        if not self._crowded.isdisjoint(keywords):
            return None
        reads = (
            self._shared.answer(keyword, asked_at, partial(self._join, keyword, keyword in waiting))
            for keyword in keywords
        )
        lists = await asyncio.gather(*reads)
        return None if None in lists else [task for tasks in lists for task in tasks or ()]

    async def _join(self, keyword: str, waiting: bool) -> Answer[list[IndexedTask] | None]:
        if not self._open or self._open.read.done() or len(self._open.limits) >= _BATCH:
            self._open = _Batch()
            self._open.read = asyncio.create_task(self._read(self._open))
        batch = self._open
        batch.limits[keyword] = MOST_WAITING if waiting else MOST_TASKS
        return (await batch.read)[keyword]

    async def _read(self, batch: _Batch) -> _Lists:
        limits = batch.limits
        crowded: set[str] = set()
        counted: set[str] = set()

        def query() -> str:
            if self._open is batch:
                self._open = None
            return with_keywords(limits.keys() - crowded)

        page = await self._calls.rows_for_many(query, b"")
        tasks, sent_at = list(page.tasks), page.sent_at
        while page.token:
            found = await self._find_crowded(tasks, limits, counted) - crowded
            crowded |= found
            if crowded == limits.keys():
                break
            if found:  # Without them it is another query, which starts from the top.
                tasks = []
            page = await self._calls.rows_for_many(query, b"" if found else page.token)
            tasks += page.tasks

        lists: dict[str, list[IndexedTask]] = {keyword: [] for keyword in limits.keys() - crowded}
        for task in tasks:
            for keyword in lists.keys() & task.keywords:
                lists[keyword].append(task)
        for keyword in crowded | {keyword for keyword, each in lists.items() if len(each) > limits[keyword]}:
            self._crowded.add(keyword)
            asyncio.get_running_loop().call_later(_CROWDED_SECONDS, self._crowded.discard, keyword)
        answers: _Lists = {keyword: Answer(None, time.monotonic()) for keyword in crowded}
        return answers | {keyword: Answer(each, sent_at + reuse_seconds(len(each))) for keyword, each in lists.items()}

    async def _find_crowded(self, tasks: list[IndexedTask], limits: dict[str, int], counted: set[str]) -> set[str]:
        """One that fills most of the pages so far is counted, which is cheaper than reading on up to its limit."""
        sizes = Counter(keyword for task in tasks for keyword in limits.keys() & task.keywords)
        for keyword, size in sizes.most_common(1):
            if len(tasks) / 2 < size <= limits[keyword] and keyword not in counted:
                counted.add(keyword)
                sizes[keyword] = await self._calls.count_for_many(with_keywords([keyword]))
        return {keyword for keyword, size in sizes.items() if size > limits[keyword]}
