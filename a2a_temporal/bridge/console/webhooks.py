"""Which of a task's webhooks a person is told of."""

import asyncio
from collections.abc import Sequence

from ...journal import access
from ...journal.fold import Task
from ...journal.webhooks import Webhook
from ..webhooks.outboxes import webhooks_of
from .visits import Visit


async def visible_webhooks(visit: Visit, task: Task) -> list[Webhook]:
    """Their own; for an operator, all."""
    webhooks = (await webhooks_of(visit.bridge.gateway, task)).values()
    return [each for each in webhooks if each.owner == visit.caller.name or access.operates(visit.caller, task)]


async def with_dead_webhooks(visit: Visit, tasks: Sequence[Task]) -> set[str]:
    """The ids. A list does not ask Temporal about tasks that never had a webhook while they ran."""
    hooked = [task for task in tasks if task.had_webhooks or visit.bridge.settings.push.team]
    found = await asyncio.gather(*(visible_webhooks(visit, task) for task in hooked))
    return {task.id for task, webhooks in zip(hooked, found, strict=True) if any(each.gave_up for each in webhooks)}
