"""Finds tasks that a caller may see: one by its id, or a page of them.

Visibility lags a moment behind, so it is used only to find the tasks of a page. What is shown comes from histories.
"""

import asyncio
import base64
from datetime import UTC, datetime
from typing import NamedTuple

from ...history import listing
from ...history.listing import ListedTask, TaskQuery
from ...history.stream import TaskEventStream
from ...journal import access
from ...journal.callers import Caller
from ...journal.fold import Task
from ...journal.model import timestamp
from ...protocol.errors import Cause, Refusal
from ..gateway import TemporalGateway
from .starts import id_for_alias

READS_AT_ONCE = 8


class Page(NamedTuple):
    """Some tasks, the token of the next page if there is one, and how many tasks match in all."""

    tasks: list[Task]
    next_token: str
    total: int


async def open_task(gateway: TemporalGateway, agent: str, caller: Caller, task_id: str) -> TaskEventStream:
    """One agent's task, by its id or by the id that a client of the first draft chose for it."""
    stream = await gateway.find(caller, task_id, [agent])
    return stream or await gateway.open(caller, id_for_alias(agent, caller, task_id), [agent])


async def page_of(
    gateway: TemporalGateway, search: TaskQuery, size: int, token: str = "", *, oldest: bool = False
) -> Page:
    after = _row(token) if token else None
    await gateway.prepare()
    async with gateway.reaching_temporal():
        rows, total = await asyncio.gather(
            listing.find(gateway.client, search, size + 1, after, oldest=oldest), listing.count(gateway.client, search)
        )
    reads = asyncio.Semaphore(READS_AT_ONCE)

    async def read(row: ListedTask) -> Task | None:
        async with reads:
            stream = await gateway.read(row.task_id)
        return stream.task if stream else None

    found = await asyncio.gather(*map(read, rows[:size]))
    tasks = [task for task in found if task and _still_matches(task, search)]
    tasks.sort(key=lambda task: (task.updated, task.id), reverse=not oldest)
    return Page(tasks, _token(rows[size - 1]) if len(rows) > size else "", max(total - len(found), 0) + len(tasks))


def _still_matches(task: Task, search: TaskQuery) -> bool:
    if search.waiting_for_caller and not (task.question and access.may_answer(search.caller, task, task.question)):
        return False
    return access.may_read(search.caller, task) and search.state in (None, task.state)


def _token(row: ListedTask) -> str:
    return base64.urlsafe_b64encode(f"{timestamp(row.updated)} {row.task_id}".encode()).decode()


def _row(token: str) -> ListedTask:
    try:
        updated, task_id = base64.urlsafe_b64decode(token).decode().split(" ")
        return ListedTask(listing.within_range(datetime.fromisoformat(updated).astimezone(UTC)), task_id)
    except (ValueError, OverflowError):
        raise Refusal(Cause.INVALID_PARAMS, "pageToken: use the nextPageToken of an earlier reply.") from None
