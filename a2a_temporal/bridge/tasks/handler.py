"""The A2A operations of one agent, the same for every binding and dialect."""

import contextlib
import uuid
from dataclasses import dataclass

from temporalio.service import RPCError, RPCStatusCode

from ...contracts import names, signals
from ...history.events import NotATask
from ...history.listing import TaskQuery
from ...history.stream import EventBatches, StreamEvent, TaskEventStream
from ...journal import access
from ...journal.callers import Caller
from ...journal.fold import Task
from ...journal.views import task_view
from ...protocol.errors import Cause, Refusal
from ...protocol.parts import EXTENSION, Json
from ...protocol.states import State
from ...workflows.api.agent import AgentDefinition
from ..gateway import TemporalGateway
from ..requests import CancelTask, EscalateTask, GetTask, ListTasks, SendMessage, SubscribeToTask
from ..signalling import signal, verdict
from ..webhooks.configs import PushConfigs
from . import follow_ups, starts, streams
from .durations import RecentDurations
from .listing import page_of

_REPLY_SECONDS = 2


@dataclass(frozen=True)
class _Sent:
    stream: TaskEventStream
    sequence: int | None
    """Of the entry that accepted the message; None while it waits for a worker."""


class AgentHandler:
    def __init__(self, gateway: TemporalGateway, definition: AgentDefinition) -> None:
        self.definition = definition
        self.task_queue = starts.queue_of(gateway, definition)
        self.webhooks = PushConfigs(gateway, self.open)
        self._gateway = gateway
        self._durations = RecentDurations()

    async def open(self, caller: Caller, task_id: str) -> TaskEventStream:
        """Every id from outside comes through here. It may also be one that the caller chose, in the first draft."""
        stream = await self._visible(caller, task_id)
        stream = stream or await self._visible(caller, starts.id_for_alias(self.definition.name, caller, task_id))
        if not stream:
            raise _not_found()
        return stream

    async def send(self, caller: Caller, request: SendMessage) -> Json:
        options = request.configuration
        sent = await self._deliver(caller, request, blocking=not options.return_immediately)
        task = sent.stream.task
        if sent.sequence and not options.return_immediately:
            await self._until_at_rest(sent.stream)
            self._durations.note(task)
        elif sent.sequence:
            await self._until_it_is_a_task(sent.stream)
        if task.ending and task.ending.direct_reply:
            return _reply(task)
        return {"task": _view(caller, task, options.history_length, queued=not sent.sequence)}

    async def stream(self, caller: Caller, request: SendMessage) -> EventBatches:
        sent = await self._deliver(caller, request)
        task, history_length = sent.stream.task, request.configuration.history_length
        if not sent.sequence:
            return _only(task, {"task": _view(caller, task, history_length, queued=True)})
        await self._until_it_is_a_task(sent.stream)
        if task.ending and task.ending.direct_reply:
            return _only(task, _reply(task))
        return streams.updates(
            self._gateway, sent.stream, caller, since=sent.sequence, until_asked=True, history_length=history_length
        )

    async def subscribe(self, caller: Caller, request: SubscribeToTask) -> EventBatches:
        stream = await self.open(caller, request.id)
        task, since = stream.task, request.last_event_id
        if task.ended and (since is None or since >= task.sequence):
            raise Refusal(Cause.UNSUPPORTED_OPERATION, f"The task is {task.state}. Use GetTask to read it.")
        if since is not None and since < stream.earliest:
            async with self._gateway.reaching_temporal():
                stream = await self._gateway.tasks.reaching_back(stream, since)
        return streams.updates(self._gateway, stream, caller, since=since)

    async def get(self, caller: Caller, request: GetTask) -> Json:
        return _view(caller, (await self.open(caller, request.id)).task, request.history_length)

    async def list(self, caller: Caller, request: ListTasks) -> Json:
        search = TaskQuery(
            caller=caller,
            agents=[self.definition.name],
            context_id=request.context_id,
            state=request.status,
            since=request.status_timestamp_after,
            parent=request.depends_on,
            waiting_for_caller=request.waiting_for_me,
        )
        page = await page_of(self._gateway, search, request.page_size, request.page_token)
        tasks = [
            _view(caller, task, request.history_length, artifacts=request.include_artifacts) for task in page.tasks
        ]
        return {
            "tasks": tasks,
            "nextPageToken": page.next_token,
            "pageSize": request.page_size,
            "totalSize": page.total,
        }

    async def cancel(self, caller: Caller, request: CancelTask) -> Json:
        gateway = self._gateway
        stream = await self.open(caller, request.id)
        task = stream.task
        if request.force:
            return await self._terminate(caller, stream, request.reason)
        signals.check_cancel(task, caller)
        if not task.cancel_requested:
            await self._ask_to_cancel(caller, stream, request.reason)
        if task.cancel_requested:
            with gateway.tasks.hold(task.id, stream):
                await gateway.follow(stream, lambda now: now.stalled, gateway.settings.max_cancel_wait)
        if task.ended and task.state is not State.CANCELED:
            raise Refusal(Cause.TASK_NOT_CANCELABLE, f"The task is already {task.state}.")
        view = _view(caller, task, queued=not (task.cancel_requested or task.ended))
        view["metadata"][EXTENSION]["cancelRequested"] = True
        return view

    async def escalate(self, caller: Caller, request: EscalateTask) -> Json:
        stream = await self.open(caller, request.id)
        task = stream.task
        signals.check_escalate(task, caller)
        outcome = await signal(self._gateway, stream, names.ESCALATE_SIGNAL, _reasoned(caller, request.reason))
        if not outcome and task.ended:
            signals.check_escalate(task, caller)
        return _view(caller, task, queued=not outcome)

    async def _visible(self, caller: Caller, task_id: str) -> TaskEventStream | None:
        """Another agent's task, or another caller's, looks like none."""
        stream = await self._gateway.read(task_id)
        ours = stream and stream.task.origin.agent == self.definition.name
        return stream if stream and ours and access.may_read(caller, stream.task) else None

    async def _deliver(self, caller: Caller, request: SendMessage, *, blocking: bool = False) -> _Sent:
        if task_id := request.message.get("taskId"):
            return await self._follow_up(caller, await self.open(caller, task_id), request)
        start = starts.TaskStart(self._gateway, self.definition, caller, request)
        if stream := await self._task_to_resume(caller, request, start):
            return await self._follow_up(caller, stream, request)
        if role := self.definition.role:
            access.require(caller.holds(role), f"Starting a task of this agent needs the role '{role}'.")
        await start.send(await self.webhooks.prepare(caller, request.configuration.task_push_notification_config))
        # The wait must be a small part of the longest, since it comes on top.
        if blocking and (seconds := self._durations.closes_within):
            await self._gateway.tasks.until_closed(
                start.task_id, min(seconds, self._gateway.settings.max_blocking_wait / 10)
            )
        stream = await self._first_read(start.task_id)
        self.webhooks.started(stream)
        if start.key not in stream.task.outcomes:  # Another message took the same alias first.
            return await self._follow_up(caller, stream, request)
        outcome = verdict(stream.task, start.key)
        return _Sent(stream, outcome.sequence if outcome else None)

    async def _first_read(self, task_id: str) -> TaskEventStream:
        """A task that no worker has touched is all in its first page, which saves the common case a call."""
        with contextlib.suppress(NotATask), self._gateway.tasks.hold(task_id) as stream:
            if not stream.follower.opened:
                async with self._gateway.reaching_temporal():
                    task = await stream.follower.wait(lambda _: True)
                if task.ended or task.sequence == 1:
                    return stream
        if not (current := await self._gateway.read(task_id)):
            raise _not_found()
        return current

    async def _task_to_resume(
        self, caller: Caller, request: SendMessage, start: starts.TaskStart
    ) -> TaskEventStream | None:
        gateway, message = self._gateway, request.message
        by_context = self.definition.resume_by_context and (message.get("contextId") or message.get("referenceTaskIds"))
        if not (request.alias or by_context):
            return None
        if stream := await gateway.read(start.task_id):
            return stream
        if request.alias:
            return await self._visible(caller, request.alias)  # A task that was begun in a later dialect.
        if context_id := message.get("contextId"):
            search = TaskQuery(caller=caller, agents=[self.definition.name], own=True, context_id=context_id)
            tasks = (await page_of(gateway, search, 100)).tasks
        else:
            feeds = [await gateway.read(each) for each in message["referenceTaskIds"][:10]]
            found = [each.task for each in feeds if each]
            tasks = [task for task in found if task.origin.agent == self.definition.name and access.owns(caller, task)]
        # A retry must find the task that took it, not start another or answer the next question.
        retried = [task for task in tasks if follow_ups.earlier_key(gateway, task, caller, request)]
        waiting = [task for task in tasks if task.question and access.may_answer(caller, task, task.question)]
        return await gateway.read((retried or waiting)[0].id) if retried or len(waiting) == 1 else None

    async def _follow_up(self, caller: Caller, stream: TaskEventStream, request: SendMessage) -> _Sent:
        gateway, task, message = self._gateway, stream.task, request.message
        if message.get("contextId", task.origin.context_id) != task.origin.context_id:
            raise Refusal(Cause.INVALID_PARAMS, "message.contextId: the task belongs to another context.")
        unmarked = request.unnamed and not follow_ups.question_named(request)
        if unmarked and access.owns(caller, task) and message["parts"] == task.history[0]["parts"]:
            return _Sent(stream, 1)  # With no id to tell by, this is a retry and must not answer a question.
        if key := follow_ups.earlier_key(gateway, task, caller, request):
            outcome = verdict(task, key)
        else:
            starts.check_media(self.definition, message, first=False)
            webhook = await self.webhooks.prepare(caller, request.configuration.task_push_notification_config)
            asked = follow_ups.follow_up(gateway, task, caller, request, webhook)
            starts.check_size(gateway, self.definition, asked.to_dict())
            outcome = await signal(gateway, stream, names.INPUT_SIGNAL, asked)
            if not outcome and task.ended:
                signals.check_input(task, asked)
        return _Sent(stream, outcome.sequence if outcome else None)

    async def _until_at_rest(self, stream: TaskEventStream) -> None:
        gateway, task = self._gateway, stream.task
        patience = min(gateway.settings.max_queued_wait, gateway.settings.max_blocking_wait)
        with gateway.tasks.hold(task.id, stream):
            if not await gateway.follow(stream, _at_rest, patience):
                if task.state is State.SUBMITTED:
                    await gateway.note_missing_worker(self.task_queue)
                await gateway.follow(stream, _at_rest, gateway.settings.max_blocking_wait - patience)

    async def _until_it_is_a_task(self, stream: TaskEventStream) -> None:
        """A direct reply stands in for the task, so a caller must not hear of the task first."""
        if self.definition.may_reply:
            with self._gateway.tasks.hold(stream.follower.id, stream):
                await self._gateway.follow(stream, lambda now: now.stalled or not now.untouched, _REPLY_SECONDS)

    async def _ask_to_cancel(self, caller: Caller, stream: TaskEventStream, reason: str) -> None:
        try:
            await signal(self._gateway, stream, names.CANCEL_SIGNAL, _reasoned(caller, reason))
        except Refusal as refusal:
            if refusal.cause is not Cause.TOO_MANY_REQUESTS:
                raise
            async with self._gateway.reaching_temporal():  # Out of signals, a native cancel still gets through.
                await self._gateway.client.get_workflow_handle(stream.follower.id).cancel()
            await self._gateway.follow(stream, lambda now: now.cancel_requested, self._gateway.settings.max_queued_wait)

    async def _terminate(self, caller: Caller, stream: TaskEventStream, reason: str) -> Json:
        task = stream.task
        access.require(access.operates(caller, task), "Only an operator may force a cancel.")
        if task.ended:
            signals.check_cancel(task, caller)
        # Temporal keeps the reason unencoded, so the operator's own words go with the details.
        async with self._gateway.reaching_temporal():
            try:
                await self._gateway.client.get_workflow_handle(task.id).terminate(
                    {"by": caller.name, "reason": reason}, reason="An operator forced a cancel."
                )
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
        await self.webhooks.terminated(await self.open(caller, task.id))
        return await self.get(caller, GetTask(id=task.id))


def _at_rest(task: Task) -> bool:
    return task.stalled or task.question is not None


def _view(
    caller: Caller, task: Task, history_length: int | None = None, *, artifacts: bool = True, queued: bool = False
) -> Json:
    view = task_view(task, full=access.operates(caller, task), history_length=history_length, artifacts=artifacts)
    if queued:
        view["metadata"][EXTENSION]["queued"] = True
    return view


def _reply(task: Task) -> Json:
    assert task.status_message
    return {"message": {key: value for key, value in task.status_message.items() if key != "taskId"}}


async def _only(task: Task, event: Json) -> EventBatches:
    yield [StreamEvent(task.sequence, event, final=True)]


def _reasoned(caller: Caller, reason: str) -> signals.ReasonSignal:
    return signals.ReasonSignal(by=caller, key=uuid.uuid4().hex, reason=reason)


def _not_found() -> Refusal:
    return Refusal(Cause.TASK_NOT_FOUND, "Task not found.")
