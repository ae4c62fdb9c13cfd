"""The inbox and the task list."""

import asyncio
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from fastapi import Response

from ...history.listing import TaskQuery
from ...journal.fold import Task
from ...protocol.errors import Cause, Refusal
from ...protocol.states import State
from ..gateway import task_not_found
from ..tasks.listing import page_of
from ..webhooks.outboxes import visible_webhooks
from .pages import PageRequest

_PAGE = 50
_PERIODS = {
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(days=7),
    "month": timedelta(days=30),
}
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


async def inbox(request: PageRequest) -> Response:
    search = TaskQuery(caller=request.caller, agents=list(request.bridge.handlers), waiting_for_caller=True)
    page = await page_of(request.bridge.gateway, search, _PAGE, request.query("page"), oldest=True)
    # A question that has just moved up to this role is still as old as when it was asked.
    rows = sorted(page.rows, key=lambda row: (isinstance(row, Task) and row.asked_at) or row.updated)
    dead = await _with_dead_webhooks(request, page.readable)
    return request.render("inbox.html", section="inbox", page=page, tasks=rows, dead=dead, at=request.query("page"))


async def tasks(request: PageRequest) -> Response:
    if request.query("id"):
        found = _UUID.search(request.query("id"))
        if not found:
            raise task_not_found()
        return request.redirect(f"tasks/{found[0]}")
    filters = {name: request.query(name) for name in ("agent", "state", "period", "context", "depends_on", "mine")}
    agents = sorted(request.bridge.handlers)
    choices = {"agent": agents, "state": [state.value for state in State], "period": list(_PERIODS)}
    for name, offered in choices.items():
        if filters[name] and filters[name] not in offered:
            raise Refusal(Cause.INVALID_PARAMS, f"The filter '{name}' takes one of: {', '.join(offered)}.")
    search = TaskQuery(
        caller=request.caller,
        agents=[filters["agent"]] if filters["agent"] else agents,
        own=bool(filters["mine"]),
        context_id=filters["context"],
        state=State(filters["state"]) if filters["state"] else None,
        since=datetime.now(UTC) - _PERIODS[filters["period"]] if filters["period"] else None,
        parent=filters["depends_on"],
    )
    page = await page_of(request.bridge.gateway, search, _PAGE, request.query("page"))
    dead = await _with_dead_webhooks(request, page.readable)
    filtered = urlencode({name: value for name, value in filters.items() if value})
    form = {"filters": filters, "choices": choices, "filtered": filtered}
    return request.render("tasks.html", 200, section="tasks", page=page, dead=dead, at=request.query("page"), **form)


async def _with_dead_webhooks(request: PageRequest, listed: list[Task]) -> set[str]:
    """The ids. A list does not ask Temporal about tasks that never had a webhook while they ran."""
    checked = [task for task in listed if task.had_webhooks or request.bridge.settings.push.team]
    found = await asyncio.gather(*(visible_webhooks(request.bridge.gateway, request.caller, task) for task in checked))
    return {task.id for task, webhooks in zip(checked, found, strict=True) if any(hook.gave_up for hook in webhooks)}
