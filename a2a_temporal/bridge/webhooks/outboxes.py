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
from ...contracts.outbox import OutboxChange, OutboxState, WebhookCursor, check_room
from ...history.stream import TaskEventStream
from ...journal.fold import Task
from ...journal.webhooks import Webhook
from ..gateway import TemporalGateway

_POLL_SECONDS = 0.1


async def webhooks_of(gateway: TemporalGateway, task: Task) -> dict[str, Webhook]:
    """The task's webhooks as they are now, with `gave_up` filled in. The team's own is there only if it is dead."""
    ledger, _ = await _read(gateway, task)
    webhooks = dict(task.webhooks if ledger.webhooks is None else ledger.webhooks)
    for lane_id, lane in ledger.lanes.items():
        if lane.gave_up and lane_id == names.TEAM_WEBHOOK:
            webhooks[names.TEAM_WEBHOOK] = Webhook(
                id=names.TEAM_WEBHOOK, name=names.TEAM_WEBHOOK, url="push.team", owner="", gave_up=True
            )
        elif lane.gave_up and lane_id in webhooks and webhooks[lane_id].set_at == lane.set_at:
            webhooks[lane_id] = webhooks[lane_id].model_copy(update={"gave_up": True})
    return webhooks


async def change(
    gateway: TemporalGateway, stream: TaskEventStream, *, set: Webhook | None = None, delete: str | None = None
) -> None:
    """Changes the webhooks of a task that has ended."""
    task = stream.task
    asked = OutboxChange(key=uuid.uuid4().hex, ending=task.sequence, journaled=task.webhooks, set=set, delete=delete)
    while True:
        ledger, running = await _read(gateway, task)
        ledger.take(asked)
        async with gateway.reaching_temporal():
            if running and await _signal(gateway, task, names.OUTBOX_CHANGE_SIGNAL, asked.to_dict()):
                break
            if not running and await _start(gateway, stream, ledger):
                return
    deadline = time.monotonic() + gateway.settings.max_queued_wait
    while time.monotonic() < deadline and not gateway.draining:
        ledger, _ = await _read(gateway, task)
        if asked.key in ledger.settled:
            if set:
                check_room(ledger.webhooks or {}, set)
            return
        await asyncio.sleep(_POLL_SECONDS)


async def ensure(gateway: TemporalGateway, stream: TaskEventStream) -> None:
    """Starts the outbox if the task has not, and tells it of an ending."""
    task = stream.task
    ledger, running = await _read(gateway, task)
    async with gateway.reaching_temporal():
        if running and task.ended:
            await _signal(gateway, task, names.OUTBOX_WAKE_SIGNAL, task.sequence)
        elif not (running or ledger.lanes):
            ledger.lanes = {names.TEAM_WEBHOOK: WebhookCursor(after=0)} if gateway.settings.push.team else {}
            await _start(gateway, stream, ledger)


async def _read(gateway: TemporalGateway, task: Task) -> tuple[OutboxState, bool]:
    """The ledger as the outbox last published it, and whether the outbox is running."""
    blank = OutboxState(task_id=task.id, created=task.created)
    async with gateway.reaching_temporal():
        try:
            described = await gateway.client.get_workflow_handle(outbox_id(task.id)).describe()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return blank, False
    published = await described.memo_value(names.OUTBOX_MEMO, None)
    ledger = OutboxState.model_validate(published) if published else blank
    return ledger if ledger.created == task.created else blank, described.status == WorkflowExecutionStatus.RUNNING


async def _signal(gateway: TemporalGateway, task: Task, name: str, value: object) -> bool:
    try:
        await gateway.client.get_workflow_handle(outbox_id(task.id)).signal(name, value)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return False
    return True


async def _start(gateway: TemporalGateway, stream: TaskEventStream, ledger: OutboxState) -> bool:
    with contextlib.suppress(WorkflowAlreadyStartedError):
        await gateway.client.start_workflow(
            names.OUTBOX_WORKFLOW,
            ledger.to_dict(),
            id=outbox_id(ledger.task_id),
            task_queue=side_queue_of(stream.follower.reader.task_queue),
            memo={names.OUTBOX_MEMO: ledger.to_dict()},
            static_summary="Webhooks of an A2A task",
        )
        return True
    return False
