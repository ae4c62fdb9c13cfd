"""The bridge's dealings with a task's outbox, which knows how deliveries fare and outlives the task's journal."""

import asyncio
import contextlib
import time
import uuid

from temporalio.client import WorkflowExecutionStatus
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from ...contracts import names
from ...contracts.names import outbox_id, side_queue_of
from ...contracts.outbox import Change, Lane, Ledger, check_room
from ...history.stream import Feed
from ...journal.fold import Task
from ...journal.webhooks import Webhook
from ..gateway import Engine

_POLL_SECONDS = 0.1


async def webhooks_of(engine: Engine, task: Task) -> dict[str, Webhook]:
    """The task's webhooks as they are now, with `gave_up` filled in. The team's own is there only if it is dead."""
    ledger, _ = await _read(engine, task)
    webhooks = dict(task.webhooks if ledger.webhooks is None else ledger.webhooks)
    for lane_id, lane in ledger.lanes.items():
        if lane.gave_up and lane_id == names.TEAM_WEBHOOK:
            webhooks[names.TEAM_WEBHOOK] = Webhook(
                id=names.TEAM_WEBHOOK, name=names.TEAM_WEBHOOK, url="push.team", owner="", gave_up=True
            )
        elif lane.gave_up and lane_id in webhooks and webhooks[lane_id].set_at == lane.set_at:
            webhooks[lane_id] = webhooks[lane_id].model_copy(update={"gave_up": True})
    return webhooks


async def change(engine: Engine, feed: Feed, *, set: Webhook | None = None, delete: str | None = None) -> None:
    """Changes the webhooks of a task that has ended."""
    task = feed.tail.task
    asked = Change(key=uuid.uuid4().hex, ending=task.sequence, journaled=task.webhooks, set=set, delete=delete)
    while True:
        ledger, running = await _read(engine, task)
        ledger.take(asked)
        async with engine.reaching_temporal():
            if running and await _signal(engine, task, names.OUTBOX_CHANGE_SIGNAL, asked.plain()):
                break
            if not running and await _start(engine, feed, ledger):
                return
    deadline = time.monotonic() + engine.settings.max_queued_wait
    while time.monotonic() < deadline and not engine.draining:
        ledger, _ = await _read(engine, task)
        if asked.key in ledger.settled:
            if set:
                check_room(ledger.webhooks or {}, set)
            return
        await asyncio.sleep(_POLL_SECONDS)


async def ensure(engine: Engine, feed: Feed) -> None:
    """Starts the outbox if the task has not, and tells it of an ending."""
    task = feed.tail.task
    ledger, running = await _read(engine, task)
    async with engine.reaching_temporal():
        if running and task.ended:
            await _signal(engine, task, names.OUTBOX_WAKE_SIGNAL, task.sequence)
        elif not (running or ledger.lanes):
            ledger.lanes = {names.TEAM_WEBHOOK: Lane(after=0)} if engine.settings.push.team else {}
            await _start(engine, feed, ledger)


async def _read(engine: Engine, task: Task) -> tuple[Ledger, bool]:
    """The ledger as the outbox last published it, and whether the outbox is running."""
    blank = Ledger(task_id=task.id, created=task.created)
    async with engine.reaching_temporal():
        try:
            described = await engine.client.get_workflow_handle(outbox_id(task.id)).describe()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return blank, False
    published = await described.memo_value(names.OUTBOX_MEMO, None)
    ledger = Ledger.model_validate(published) if published else blank
    return ledger if ledger.created == task.created else blank, described.status == WorkflowExecutionStatus.RUNNING


async def _signal(engine: Engine, task: Task, name: str, value: object) -> bool:
    try:
        await engine.client.get_workflow_handle(outbox_id(task.id)).signal(name, value)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return False
    return True


async def _start(engine: Engine, feed: Feed, ledger: Ledger) -> bool:
    with contextlib.suppress(WorkflowAlreadyStartedError):
        await engine.client.start_workflow(
            names.OUTBOX_WORKFLOW,
            ledger.plain(),
            id=outbox_id(ledger.task_id),
            task_queue=side_queue_of(feed.tail.events.task_queue),
            memo={names.OUTBOX_MEMO: ledger.plain()},
            static_summary="Webhooks of an A2A task",
        )
        return True
    return False
