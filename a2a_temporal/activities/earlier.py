"""Finds the earlier tasks of a context. Visibility only suggests them: each is checked against its own history."""

import asyncio
from typing import Any

from temporalio import activity

from ..contracts import names
from ..contracts.conversations import EarlierTasksInput, RemoteIds, RemoteIdsInput
from ..contracts.limits import stored_size
from ..exceptions import require_inline
from ..history.events import NotATask
from ..history.follower import HistoryFollower
from ..history.listing import TaskQuery
from ..journal import access
from ..journal.entries import DelegationRecord
from ..journal.fold import Task
from ..journal.views import task_view

_CANDIDATES = 1_000
_READS_AT_ONCE = 8
_LAGS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)


@activity.defn(name=names.EARLIER_TASKS_ACTIVITY)
async def read_earlier(plain: Any) -> Any:
    wanted = EarlierTasksInput.model_validate(plain)
    views = [task_view(task) for task in await find_earlier(wanted)]
    if not activity.client().data_converter.external_storage:
        require_inline(f"earlier_tasks(limit={wanted.limit})", sum(map(stored_size, views)))
    return views


async def find_earlier(wanted: EarlierTasksInput) -> list[Task]:
    """Oldest first. For an activity of the task that asks."""
    candidates = await _candidates(wanted)
    found: list[Task] = []
    while candidates and len(found) < wanted.limit:
        batch, candidates = candidates[:_READS_AT_ONCE], candidates[_READS_AT_ONCE:]
        found += [task for task in await asyncio.gather(*map(_read, batch)) if task and _is_wanted(task, wanted)]
    return sorted(found, key=lambda task: task.created)[-wanted.limit :]


async def _candidates(wanted: EarlierTasksInput) -> list[str]:
    """Newest first."""
    client = activity.client()
    own_id = activity.info().workflow_id
    query = TaskQuery(caller=wanted.caller, agents=[wanted.agent], own=True, context_id=wanted.context_id).query()
    # Visibility lags. Once it shows this task, it has had at least as long to show the ones before.
    for pause in _LAGS:
        if (await client.count_workflows(f"{query} AND WorkflowId = '{own_id}'")).count:
            break
        await asyncio.sleep(pause)
    started = {row.id: row.start_time async for row in client.list_workflows(query, limit=_CANDIDATES)}
    return sorted((task_id for task_id in started if task_id != own_id), key=started.__getitem__, reverse=True)


async def _read(task_id: str) -> Task | None:
    try:
        return await HistoryFollower(activity.client(), task_id).refresh()
    except NotATask:  # There is no such task, or retention has just removed it.
        return None


def _is_wanted(task: Task, wanted: EarlierTasksInput) -> bool:
    origin, caller = task.origin, wanted.caller
    same_caller = (origin.caller.tenant, origin.caller.name) == (caller.tenant, caller.name)
    same_context = (origin.agent, origin.context_id) == (wanted.agent, wanted.context_id)
    return same_caller and same_context and task.created < wanted.before


@activity.defn(name=names.REMOTE_IDS_ACTIVITY)
async def find_remote_ids(plain: Any) -> Any:
    wanted = RemoteIdsInput.model_validate(plain)
    earlier = await find_earlier(wanted.earlier) if wanted.in_conversation else []
    # A remote may answer in a context of its own instead of the one that it was given.
    contexts = [call.context_id for task in earlier for call in _calls(task) if call.context_id]
    references = await asyncio.gather(*(_translate(task_id, wanted.earlier) for task_id in wanted.references))
    return RemoteIds(context_id=contexts[-1] if contexts else None, references=list(filter(None, references))).to_dict()


async def _translate(task_id: str, asker: EarlierTasksInput) -> str | None:
    """The remote would honour any of its ids from us, so only the caller's own tasks are translated."""
    task = await _read(task_id)
    if not task or task.origin.agent != asker.agent or not access.owns(asker.caller, task):
        return None
    return next((call.task_id for call in reversed(_calls(task)) if call.task_id), None)


def _calls(task: Task) -> list[DelegationRecord]:
    """Work that was reassigned to another remote has ids that this one does not know."""
    return [call for call in task.delegations.values() if call.remote == task.origin.agent]
