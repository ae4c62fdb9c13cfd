"""The A2A operations of one agent, the same for every binding and dialect."""

import contextlib
import uuid
from dataclasses import dataclass

from temporalio.service import RPCError, RPCStatusCode

from ...contracts import names, signals
from ...history.events import NotATask
from ...history.listing import Search
from ...history.stream import Feed, Stream, Update
from ...journal import access
from ...journal.callers import Caller
from ...journal.fold import Task
from ...journal.views import task_view
from ...protocol.errors import Cause, Refusal
from ...protocol.parts import EXTENSION, Json
from ...protocol.states import State
from ...workflows.api.agent import Declaration
from ..gateway import Engine
from ..requests import CancelTask, EscalateTask, GetTask, ListTasks, SendMessage, SubscribeToTask
from ..signalling import signal, verdict
from ..webhooks.configs import Webhooks
from . import follow_ups as signalling
from . import starts, streams
from .durations import Habits
from .listing import page_of

_REPLY_SECONDS = 2


@dataclass(frozen=True)
class _Sent:
    feed: Feed
    sequence: int | None
    """Of the entry that accepted the message; None while it waits for a worker."""


class Handler:
    def __init__(self, engine: Engine, declaration: Declaration) -> None:
        self.declaration = declaration
        self.task_queue = starts.queue_of(engine, declaration)
        self.webhooks = Webhooks(engine, self.open)
        self._engine = engine
        self._habits = Habits()

    async def open(self, caller: Caller, task_id: str) -> Feed:
        """Every id from outside comes through here. It may also be one that the caller chose, in the first draft."""
        feed = await self._visible(caller, task_id)
        feed = feed or await self._visible(caller, starts.id_for_alias(self.declaration.name, caller, task_id))
        if not feed:
            raise _not_found()
        return feed

    async def send(self, caller: Caller, request: SendMessage) -> Json:
        options = request.configuration
        sent = await self._deliver(caller, request, blocking=not options.return_immediately)
        task = sent.feed.tail.task
        if sent.sequence and not options.return_immediately:
            await self._until_at_rest(sent.feed)
            self._habits.note(task)
        elif sent.sequence:
            await self._until_it_is_a_task(sent.feed)
        if task.ending and task.ending.direct_reply:
            return _reply(task)
        return {"task": _view(caller, task, options.history_length, queued=not sent.sequence)}

    async def stream(self, caller: Caller, request: SendMessage) -> Stream:
        sent = await self._deliver(caller, request)
        task, history_length = sent.feed.tail.task, request.configuration.history_length
        if not sent.sequence:
            return _only(task, {"task": _view(caller, task, history_length, queued=True)})
        await self._until_it_is_a_task(sent.feed)
        if task.ending and task.ending.direct_reply:
            return _only(task, _reply(task))
        return streams.updates(
            self._engine, sent.feed, caller, since=sent.sequence, until_asked=True, history_length=history_length
        )

    async def subscribe(self, caller: Caller, request: SubscribeToTask) -> Stream:
        feed = await self.open(caller, request.id)
        task, since = feed.tail.task, request.last_event_id
        if task.ended and (since is None or since >= task.sequence):
            raise Refusal(Cause.UNSUPPORTED_OPERATION, f"The task is {task.state}. Use GetTask to read it.")
        if since is not None and since < feed.earliest:
            async with self._engine.reaching_temporal():
                feed = await self._engine.tasks.reaching_back(feed, since)
        return streams.updates(self._engine, feed, caller, since=since)

    async def get(self, caller: Caller, request: GetTask) -> Json:
        return _view(caller, (await self.open(caller, request.id)).tail.task, request.history_length)

    async def list(self, caller: Caller, request: ListTasks) -> Json:
        search = Search(
            caller=caller,
            agents=[self.declaration.name],
            context_id=request.context_id,
            state=request.status,
            since=request.status_timestamp_after,
            parent=request.depends_on,
            waiting_for_caller=request.waiting_for_me,
        )
        page = await page_of(self._engine, search, request.page_size, request.page_token)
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
        engine = self._engine
        feed = await self.open(caller, request.id)
        task = feed.tail.task
        if request.force:
            return await self._terminate(caller, feed, request.reason)
        signals.judge_cancel(task, caller)
        if not task.cancel_requested:
            await self._ask_to_cancel(caller, feed, request.reason)
        if task.cancel_requested:
            with engine.tasks.hold(task.id, feed):
                await engine.follow(feed, lambda now: now.stalled, engine.settings.max_cancel_wait)
        if task.ended and task.state is not State.CANCELED:
            raise Refusal(Cause.TASK_NOT_CANCELABLE, f"The task is already {task.state}.")
        view = _view(caller, task, queued=not (task.cancel_requested or task.ended))
        view["metadata"][EXTENSION]["cancelRequested"] = True
        return view

    async def escalate(self, caller: Caller, request: EscalateTask) -> Json:
        feed = await self.open(caller, request.id)
        task = feed.tail.task
        signals.judge_escalate(task, caller)
        outcome = await signal(self._engine, feed, names.ESCALATE_SIGNAL, _reasoned(caller, request.reason))
        if not outcome and task.ended:
            signals.judge_escalate(task, caller)
        return _view(caller, task, queued=not outcome)

    async def _visible(self, caller: Caller, task_id: str) -> Feed | None:
        """Another agent's task, or another caller's, looks like none."""
        feed = await self._engine.read(task_id)
        ours = feed and feed.tail.task.terms.agent == self.declaration.name
        return feed if feed and ours and access.may_read(caller, feed.tail.task) else None

    async def _deliver(self, caller: Caller, request: SendMessage, *, blocking: bool = False) -> _Sent:
        if task_id := request.message.get("taskId"):
            return await self._follow_up(caller, await self.open(caller, task_id), request)
        start = starts.Start(self._engine, self.declaration, caller, request)
        if feed := await self._task_to_resume(caller, request, start):
            return await self._follow_up(caller, feed, request)
        if role := self.declaration.role:
            access.require(caller.holds(role), f"Starting a task of this agent needs the role '{role}'.")
        await start.send(await self.webhooks.prepare(caller, request.configuration.task_push_notification_config))
        # The wait must be a small part of the longest, since it comes on top.
        if blocking and (seconds := self._habits.closes_within):
            await self._engine.tasks.until_closed(
                start.task_id, min(seconds, self._engine.settings.max_blocking_wait / 10)
            )
        feed = await self._first_read(start.task_id)
        self.webhooks.started(feed)
        if start.key not in feed.tail.task.outcomes:  # Another message took the same alias first.
            return await self._follow_up(caller, feed, request)
        outcome = verdict(feed.tail.task, start.key)
        return _Sent(feed, outcome.sequence if outcome else None)

    async def _first_read(self, task_id: str) -> Feed:
        """A task that no worker has touched is all in its first page, which saves the common case a call."""
        with contextlib.suppress(NotATask), self._engine.tasks.hold(task_id) as feed:
            if not feed.tail.opened:
                async with self._engine.reaching_temporal():
                    task = await feed.tail.wait(lambda _: True)
                if task.ended or task.sequence == 1:
                    return feed
        if not (current := await self._engine.read(task_id)):
            raise _not_found()
        return current

    async def _task_to_resume(self, caller: Caller, request: SendMessage, start: starts.Start) -> Feed | None:
        engine, message = self._engine, request.message
        by_context = self.declaration.resume_by_context and (
            message.get("contextId") or message.get("referenceTaskIds")
        )
        if not (request.alias or by_context):
            return None
        if feed := await engine.read(start.task_id):
            return feed
        if request.alias:
            return await self._visible(caller, request.alias)  # A task that was begun in a later dialect.
        if context_id := message.get("contextId"):
            search = Search(caller=caller, agents=[self.declaration.name], own=True, context_id=context_id)
            tasks = (await page_of(engine, search, 100)).tasks
        else:
            feeds = [await engine.read(each) for each in message["referenceTaskIds"][:10]]
            found = [each.tail.task for each in feeds if each]
            tasks = [task for task in found if task.terms.agent == self.declaration.name and access.owns(caller, task)]
        # A retry must find the task that took it, not start another or answer the next question.
        retried = [task for task in tasks if signalling.earlier_key(engine, task, caller, request)]
        waiting = [task for task in tasks if task.question and access.may_answer(caller, task, task.question)]
        return await engine.read((retried or waiting)[0].id) if retried or len(waiting) == 1 else None

    async def _follow_up(self, caller: Caller, feed: Feed, request: SendMessage) -> _Sent:
        engine, task, message = self._engine, feed.tail.task, request.message
        if message.get("contextId", task.terms.context_id) != task.terms.context_id:
            raise Refusal(Cause.INVALID_PARAMS, "message.contextId: the task belongs to another context.")
        unmarked = request.unnamed and not signalling.question_named(request)
        if unmarked and access.owns(caller, task) and message["parts"] == task.history[0]["parts"]:
            return _Sent(feed, 1)  # With no id to tell by, this is a retry and must not answer a question.
        if key := signalling.earlier_key(engine, task, caller, request):
            outcome = verdict(task, key)
        else:
            starts.check_media(self.declaration, message, first=False)
            webhook = await self.webhooks.prepare(caller, request.configuration.task_push_notification_config)
            asked = signalling.follow_up(engine, task, caller, request, webhook)
            starts.check_size(engine, self.declaration, asked.plain())
            outcome = await signal(engine, feed, names.INPUT_SIGNAL, asked)
            if not outcome and task.ended:
                signals.judge_input(task, asked)
        return _Sent(feed, outcome.sequence if outcome else None)

    async def _until_at_rest(self, feed: Feed) -> None:
        engine, task = self._engine, feed.tail.task
        patience = min(engine.settings.max_queued_wait, engine.settings.max_blocking_wait)
        with engine.tasks.hold(task.id, feed):
            if not await engine.follow(feed, _at_rest, patience):
                if task.state is State.SUBMITTED:
                    await engine.note_missing_worker(self.task_queue)
                await engine.follow(feed, _at_rest, engine.settings.max_blocking_wait - patience)

    async def _until_it_is_a_task(self, feed: Feed) -> None:
        """A direct reply stands in for the task, so a caller must not hear of the task first."""
        if self.declaration.may_reply:
            with self._engine.tasks.hold(feed.tail.id, feed):
                await self._engine.follow(feed, lambda now: now.stalled or not now.untouched, _REPLY_SECONDS)

    async def _ask_to_cancel(self, caller: Caller, feed: Feed, reason: str) -> None:
        try:
            await signal(self._engine, feed, names.CANCEL_SIGNAL, _reasoned(caller, reason))
        except Refusal as refusal:
            if refusal.cause is not Cause.TOO_MANY_REQUESTS:
                raise
            async with self._engine.reaching_temporal():  # Out of signals, a native cancel still gets through.
                await self._engine.client.get_workflow_handle(feed.tail.id).cancel()
            await self._engine.follow(feed, lambda now: now.cancel_requested, self._engine.settings.max_queued_wait)

    async def _terminate(self, caller: Caller, feed: Feed, reason: str) -> Json:
        task = feed.tail.task
        access.require(access.operates(caller, task), "Only an operator may force a cancel.")
        if task.ended:
            signals.judge_cancel(task, caller)
        # Temporal keeps the reason unencoded, so the operator's own words go with the details.
        async with self._engine.reaching_temporal():
            try:
                await self._engine.client.get_workflow_handle(task.id).terminate(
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


async def _only(task: Task, event: Json) -> Stream:
    yield [Update(task.sequence, event, final=True)]


def _reasoned(caller: Caller, reason: str) -> signals.Reasoned:
    return signals.Reasoned(by=caller, key=uuid.uuid4().hex, reason=reason)


def _not_found() -> Refusal:
    return Refusal(Cause.TASK_NOT_FOUND, "Task not found.")
