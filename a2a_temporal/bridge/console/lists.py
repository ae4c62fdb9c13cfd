"""The inbox and the task list."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from fastapi import Response

from ...history.listing import TaskQuery
from ...protocol.errors import Cause, Refusal
from ...protocol.states import State
from ..tasks.listing import page_of
from .visits import Visit
from .webhooks import with_dead_webhooks

_PAGE = 50
_PERIODS = {
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(days=7),
    "month": timedelta(days=30),
}
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


async def inbox(visit: Visit) -> Response:
    search = TaskQuery(caller=visit.caller, agents=list(visit.bridge.handlers), waiting_for_caller=True)
    page = await page_of(visit.bridge.gateway, search, _PAGE, visit.query("page"), oldest=True)
    # A question that has just moved up to this role is still as old as when it was asked.
    tasks = sorted((task for task in page.tasks if task.question), key=lambda task: task.asked_at or task.updated)
    dead = await with_dead_webhooks(visit, tasks)
    return visit.render("inbox.html", section="inbox", page=page, tasks=tasks, dead=dead, at=visit.query("page"))


async def tasks(visit: Visit) -> Response:
    if wanted := visit.query("id"):
        if not (found := _UUID.search(wanted)):
            raise Refusal(Cause.TASK_NOT_FOUND, "Task not found.")
        return visit.redirect(f"tasks/{found[0]}")
    filters = {name: visit.query(name) for name in ("agent", "state", "period", "context", "depends_on", "mine")}
    agents = sorted(visit.bridge.handlers)
    choices = {"agent": agents, "state": [state.value for state in State], "period": list(_PERIODS)}
    for name, offered in choices.items():
        if filters[name] and filters[name] not in offered:
            raise Refusal(Cause.INVALID_PARAMS, f"The filter '{name}' takes one of: {', '.join(offered)}.")
    search = TaskQuery(
        caller=visit.caller,
        agents=[filters["agent"]] if filters["agent"] else agents,
        own=bool(filters["mine"]),
        context_id=filters["context"],
        state=State(filters["state"]) if filters["state"] else None,
        since=datetime.now(UTC) - _PERIODS[filters["period"]] if filters["period"] else None,
        parent=filters["depends_on"],
    )
    page = await page_of(visit.bridge.gateway, search, _PAGE, visit.query("page"))
    return visit.render(
        "tasks.html",
        section="tasks",
        page=page,
        at=visit.query("page"),
        dead=await with_dead_webhooks(visit, page.tasks),
        filters=filters,
        choices=choices,
        filtered=urlencode({name: value for name, value in filters.items() if value}),
    )
