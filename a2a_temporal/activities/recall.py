"""Looks up, in the histories of a caller's other proxy tasks, the ids that the remote knows them by."""

import asyncio
from typing import Any

from temporalio import activity

from ..history.cache import Tasks
from ..history.events import NotATask
from ..journal import access
from ..journal.delegations import Delegated
from ..journal.fold import Task
from ..workflows.api.earlier import Earlier
from ..workflows.builtin.proxy import RECALL, Recall, Recalled
from .earlier import find_earlier


@activity.defn(name=RECALL)
async def recall(plain: Any) -> Any:
    wanted, tasks = Recall.model_validate(plain), Tasks(activity.client())
    earlier = await find_earlier(wanted.earlier) if wanted.in_conversation else []
    # A remote may answer in a context of its own instead of the one that it was given.
    contexts = [call.context_id for task in earlier for call in _calls(task) if call.context_id]
    references = await asyncio.gather(*(_translate(tasks, each, wanted.earlier) for each in wanted.references))
    return Recalled(context_id=contexts[-1] if contexts else None, references=list(filter(None, references))).plain()


async def _translate(tasks: Tasks, task_id: str, asker: Earlier) -> str | None:
    """The remote would honour any of its ids from us, so only the caller's own tasks are translated."""
    try:
        task = (await tasks.read(task_id)).tail.task
    except NotATask:
        return None
    if task.terms.agent != asker.agent or not access.owns(asker.caller, task):
        return None
    return next((call.task_id for call in reversed(_calls(task)) if call.task_id), None)


def _calls(task: Task) -> list[Delegated]:
    """Work that was reassigned to another remote has ids that this one does not know."""
    return [call for call in task.delegations.values() if call.remote == task.terms.agent]
