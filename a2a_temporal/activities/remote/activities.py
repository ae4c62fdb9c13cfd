"""The activities behind `RemoteAgent`. They run on `QUEUE.a2a`, and take and give plain JSON."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any

from temporalio import activity

from ...contracts import names
from ...contracts.limits import check_inline, stored_size
from ...contracts.reading.observer import Observer
from ...contracts.reading.results import agent_messages
from ...contracts.reading.values import digest_of, flaw_of
from ...contracts.remote import ChooseInput, ChooseResult, FollowInput, RemoteAddress, RemoteResult, SendInput, backoff
from ...contracts.remote_cursor import PAGE_CHUNKS, TaskMeasures, extension_of, state_of
from ...journal.states import FailureKind
from ...protocol.errors import Refusal
from ...protocol.parts import EXTENSION, Json
from ...protocol.sizes import is_large
from ...protocol.states import ENDINGS, State
from ...settings import Settings
from ...threads import off_loop
from ..heartbeats import LeaseLost, check_lease, heartbeating
from . import sending, strays
from .cards import Endpoint
from .client import RemoteClient, fault_of
from .connections import RemoteRegistry
from .faults import RemoteFault
from .following.attempt import HISTORY_LENGTH, FollowAttempt, Followers, retry_in
from .following.sent import SentStream
from .replies import CallError, unusable

_LAST_SECONDS = 10
"""How long a worker that is shutting down waits for the reply to a send. Without it, the send would be in doubt."""
_CONFIRMATION_PAUSES = (0, 0.1, 0.3, 0.6, 1, 1, 2)
_INSTANT_SECONDS = 0.05
"""How long a send reads its stream if the remote is not known to be quick. The task's id is not on record yet."""
_GLANCE_SECONDS = 0.25
_SLOW_SECONDS = 5


class RemoteActivities:
    """The activities that call remote agents. The workers of one plugin share its connections."""

    def __init__(self, settings: Settings) -> None:
        self._remotes = RemoteRegistry(settings)
        self._proven: dict[str, Endpoint] = {}
        self.followers = Followers(settings)
        self._quick: set[str] = set()  # Remotes whose last task had ended by the first look.
        self._workers = 0
        self._background: set[asyncio.Task[Any]] = set()
        self.activities: list[Callable[..., Any]] = [self.send, self.follow, self.cancel, self.choose, self.cards]

    @contextlib.asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        """Around each worker's run. The last one to stop closes the connections."""
        self._workers += 1
        try:
            yield
        finally:
            self._workers -= 1
            if not self._workers:
                for task in self._background:
                    task.cancel()
                self.followers.idle_watchers.close()
                await self._remotes.aclose()

    @activity.defn(name=names.SEND_ACTIVITY)
    async def send(self, plain: Any) -> Any:
        with heartbeating():
            # It outlives a cancel. Without the lease it can send nothing more, but a reply may still name a task.
            work = self._spawn(self._send_accountably(SendInput.model_validate(plain)))
            try:
                await asyncio.wait([work])
            except asyncio.CancelledError:
                if not (activity.is_worker_shutdown() and (await asyncio.wait([work], timeout=_LAST_SECONDS))[0]):
                    work.add_done_callback(_ignore_error)
                    raise
        return work.result()

    @activity.defn(name=names.FOLLOW_ACTIVITY)
    async def follow(self, plain: Any) -> Any:
        request = FollowInput.model_validate(plain)
        following = FollowAttempt(request, self.followers)
        with heartbeating(following.until_next_heartbeat, following.details):
            try:
                began = time.monotonic()
                result = await following.run(await self._client(request.target))
                seconds = time.monotonic() - began
                if _ended(result) and activity.info().attempt == 1 and seconds < _GLANCE_SECONDS:
                    self._quick.add(request.target.remote)
                elif seconds > _SLOW_SECONDS:
                    self._quick.discard(request.target.remote)
                return await _stored(result)
            except CallError as error:
                fault = error.fault
            return following.failed(fault).to_dict()

    @activity.defn(name=names.CANCEL_REMOTE_ACTIVITY)
    async def cancel(self, plain: Any) -> Any:
        with heartbeating():
            try:
                return (await self._cancel(RemoteAddress.model_validate(plain))).to_dict()
            except CallError as error:
                if not error.fault.retryable:
                    return RemoteResult(cancel="unconfirmed").to_dict()
                delay = min(backoff(activity.info().attempt, error.fault.retry_after, 0.5), 30)
                raise retry_in(delay, error.fault.text) from None

    @activity.defn(name=names.CHOOSE_ACTIVITY)
    async def choose(self, plain: Any) -> Any:
        wanted = ChooseInput.model_validate(plain)
        if not (wanted.skill or wanted.tag):
            return ChooseResult(names=self._remotes.names()).to_dict()
        with heartbeating():
            return (await self._choose(wanted)).to_dict()

    @activity.defn(name=names.CARDS_ACTIVITY)
    async def cards(self, plain: Any) -> Any:
        """Pairs, because the converter sorts an object's keys and the order of the settings is the preference."""
        wanted = ChooseInput.model_validate(plain)
        with heartbeating():
            cards = await self._remotes.cards()
            chosen = (await self._choose(wanted)).names if wanted.to_dict() else list(cards)
        return [[name, cards[name]] for name in chosen if name in cards]

    async def _choose(self, wanted: ChooseInput) -> ChooseResult:
        try:
            return ChooseResult(names=await self._remotes.choose(skill=wanted.skill, tag=wanted.tag))
        except RemoteFault as error:
            return ChooseResult(names=[], fault=fault_of(error))

    async def _client(self, target: RemoteAddress) -> RemoteClient:
        try:
            connection = await self._remotes.connect(target.remote)
            return RemoteClient(connection, target.session, self._proven, target.extensions or ())
        except RemoteFault as error:
            raise CallError(fault_of(error)) from None

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """A task that may go on after its activity, until the last worker stops."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    async def _send_accountably(self, request: SendInput) -> Json:
        """Sees to it that a new remote task is either reported to the workflow or not left running."""
        plain = await self._send_storably(request)
        task = plain.get("task")
        if task and task["id"] != request.target.task_id and state_of(task) not in ENDINGS:
            try:
                await check_lease()
            except LeaseLost:
                self._spawn(strays.cancel_if_stray(request, task["id"]))
                raise
        return plain

    async def _send_storably(self, request: SendInput) -> Json:
        result, client = await self._send(request)
        if client and client.holds_stream and result.task:
            return await self._read_on(client, request, result.task)
        is_open = not (request.target.task_id or _ended(result))
        if client and result.task and is_open and request.target.remote in self._quick:
            ending = await self._look_once(client, request, result.task)
            if ending and not _needs_pages(request, ending):
                with contextlib.suppress(CallError):  # The follow activity can relay what is too large to store.
                    return await _stored(ending)
        if _needs_pages(request, result):
            assert result.task
            return RemoteResult(task=_ids_and_state(result.task, State.WORKING)).to_dict()
        try:
            return await _stored(await off_loop([result.task, result.message], partial(_read_reply, request, result)))
        except CallError as error:
            if result.task and state_of(result.task) not in ENDINGS:  # Its id is needed to cancel it.
                return RemoteResult(task=_ids_and_state(result.task, State.WORKING)).to_dict()
            return RemoteResult(fault=error.fault).to_dict()

    async def _read_on(self, client: RemoteClient, request: SendInput, replied: Json) -> Json:
        """Reads the stream of a send for a moment, and leaves the rest to the follow activity."""
        remote = request.target.remote
        async with SentStream(client, request, replied) as stream:
            result = await stream.outcome(_GLANCE_SECONDS if remote in self._quick else _INSTANT_SECONDS)
            if result and not _needs_pages(request, result):
                with contextlib.suppress(CallError):  # The follow activity can relay what is too large to store.
                    return await _stored(result)
            result = stream.hand_over(self.followers.idle_watchers)
        try:
            return await _stored(result)
        except CallError:
            result.task = _ids_and_state(replied, State.WORKING)
            return result.to_dict()

    async def _send(self, request: SendInput) -> tuple[RemoteResult, RemoteClient | None]:
        # Temporal tries an activity again only when an attempt gave no result. The workflow does all other retries.
        interrupted = request.interrupted or activity.info().attempt > 1
        try:
            client = await self._client(request.target)
        except CallError as error:
            fault = error.fault.model_copy(update={"in_doubt": interrupted, "interrupted": interrupted})
            return RemoteResult(fault=fault), None
        return await sending.send(client, request, interrupted=interrupted), client

    async def _look_once(self, client: RemoteClient, request: SendInput, replied: Json) -> RemoteResult | None:
        """Saves a quick call its second activity. It is brief, because the task's id is not on record yet."""
        with contextlib.suppress(CallError):
            try:
                async with asyncio.timeout(_GLANCE_SECONDS):
                    result = RemoteResult(task=await client.get(replied["id"]))
            except TimeoutError:
                return None  # This worker may just be busy, and second activities for all would make it busier.
            if result.task and _ended(result):
                observer = Observer()
                observer.hear({"task": replied})
                result.task = observer.complete(result.task)
                reading = (await off_loop(result.task, partial(_read_reply, request, result))).reading
                if reading and reading.source == "history" and reading.unclear:
                    return None  # The follow activity asks for the whole history.
                return result
        self._quick.discard(request.target.remote)
        return None

    async def _cancel(self, target: RemoteAddress) -> RemoteResult:
        client = await self._client(target)
        task_id = target.task_id
        for lag in (0, 1):  # A listing may be behind.
            if not task_id:
                await asyncio.sleep(lag)
                task_id = (await sending.find(client, target) or {}).get("id")
        if not task_id:
            return RemoteResult(cancel="unconfirmed")
        refused = False
        try:
            await client.cancel(task_id)
        except CallError as error:
            # The official SDK reports an executor that cannot cancel as an internal error.
            if error.fault.retryable and (not error.fault.in_doubt or activity.info().attempt < 3):
                raise
            refused = not (error.fault.lost or error.fault.retryable)
        # Only the task's state confirms. A refusal may mean that an earlier attempt got through.
        for pause in _CONFIRMATION_PAUSES:
            await asyncio.sleep(pause)
            task = await client.get(task_id)
            if refused or state_of(task) in ENDINGS:
                break
        state = state_of(task)
        result = RemoteResult(task=_ids_and_state(task, state))
        reading = Observer().read(task) if state is State.COMPLETED else None
        result.sha256 = digest_of(task, reading) if reading else None
        result.cancel = "refused" if refused or state in ENDINGS else "unconfirmed"
        if state is State.CANCELED:
            result.cancel = "confirmed"
        return result


def _ignore_error(task: asyncio.Task[Any]) -> None:
    """Nobody waits for it any more, and asyncio would log an error that was not read."""
    if not task.cancelled():
        task.exception()


def _ended(result: RemoteResult) -> bool:
    return result.task is not None and state_of(result.task) in ENDINGS


def _needs_pages(request: SendInput, result: RemoteResult) -> bool:
    return bool(request.paged and result.task and len(result.task.get("artifacts", ())) > PAGE_CHUNKS * 2)


def _ids_and_state(task: Json, state: State) -> Json:
    """What fits in a history whatever the remote has said."""
    return {"id": task["id"], "contextId": task["contextId"], "status": {"state": state.wire}}


def _without_artifacts(task: Json) -> Json:
    """A receipt lists them too."""
    extension = {key: value for key, value in extension_of(task).items() if key != "receipt"}
    rest = {key: value for key, value in task.items() if key != "artifacts"}
    return rest | ({"metadata": task["metadata"] | {EXTENSION: extension}} if extension_of(task) else {})


def _read_reply(request: SendInput, result: RemoteResult) -> RemoteResult:
    # Some remotes make a new task for every message.
    same_task = result.task and result.task["id"] == request.target.task_id
    observer = Observer(request.seen if same_task else None)
    if result.task:
        result.task = observer.complete(result.task)
        result.seen = None if _ended(result) else observer.carry(result.task)
    reply = result.message or result.task
    result.reading = observer.read(reply) if reply else None
    return result


async def _stored(result: RemoteResult) -> Json:
    """The result as the history will keep it."""
    completed = result.task if result.task and state_of(result.task) is State.COMPLETED else None
    reply = result.message or completed
    reading = result.reading
    if reply and reading and not result.omitted:
        result.sha256, result.flaw = await asyncio.to_thread(lambda: (digest_of(reply, reading), flaw_of(reply)))
    if result.task and "history" in result.task:
        # The workflow knows what it sent, and a remote may keep a message for every token.
        kept = max(HISTORY_LENGTH, (reading.message or 0) if reading else 0)
        result.task = result.task | {"history": agent_messages(result.task)[-kept:]}
    if result.task and not result.changes and is_large(result.task):
        result.measures = await asyncio.to_thread(TaskMeasures.of, result.task)
    plain = result.to_dict()
    if not activity.client().data_converter.external_storage:
        try:
            check_inline("The remote's reply", stored_size(plain, activity.payload_converter()))
        except Refusal as refusal:
            if not (result.task and result.changes and "artifacts" in result.task):
                raise unusable(refusal.message, FailureKind.LIMIT) from None
            # They have all been relayed, so only a workflow that wants them as its result has to fail.
            task = _without_artifacts(result.task)
            return await _stored(result.model_copy(update={"task": task, "omitted": refusal.message}))
    return plain
