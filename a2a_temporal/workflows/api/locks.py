"""`task.lock(resource)`: tasks take turns, in order, and nothing polls.

- `Lock` is one workflow a resource. It keeps the line, and ends when the line is empty. It moves to its holder's task
  queue, so that it needs no worker but the one that its holder needs anyway.
- `Claim` is one place in that line, a child of the task. It leaves when it is cancelled: by the task at the end of the
  block, or by Temporal's parent close policy when the task's run closes in any way, termination included.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, ChildWorkflowError

from ...contracts.publishing import progress_entry
from ...exceptions import TaskFailure
from ...journal import entries as e
from ...protocol.digests import digest
from ...protocol.parts import text_of
from ...protocol.states import FailureKind
from ..runtime.run import Run, side_queue
from ..runtime.waiting import discarded, regardless, until

LOCK = "a2a.lock"
CLAIM = "a2a.lock-claim"
JOIN = "a2a.lock-join"
LEAVE = "a2a.lock-leave"
TURN = "a2a.lock-turn"


@dataclass
class _Standing:
    queue: str
    told: bool | None = None
    """Whether the claim was last told that it holds."""


@workflow.defn(name=LOCK, sandboxed=False)
class Lock:
    @workflow.init
    def __init__(self, line: Any, home: str) -> None:
        # A list as it travels, since a converter sorts the keys of an object.
        self._line = {claim: _Standing(queue, told) for claim, queue, told in line}

    @workflow.run
    async def run(self, line: Any, home: str) -> None:
        """`home` is this run's task queue. `workflow.info()` gives another in a replay."""
        while self._line:
            queue, news = next(iter(self._line.values())).queue, self._news()
            if workflow.info().is_continue_as_new_suggested() or not (news or queue == home):
                line = [[claim, each.queue, each.told] for claim, each in self._line.items()]
                workflow.continue_as_new(args=[line, home if news else queue], task_queue=home if news else queue)
            if not news:
                await until(lambda: not self._line or self._news() or workflow.info().is_continue_as_new_suggested())
                continue
            claim, holds = news
            self._line[claim].told = holds
            if not await _tell(claim, None, TURN, holds):
                self.leave(claim)

    @workflow.signal(name=JOIN)
    def join(self, claim: str, queue: str) -> None:
        self._line.setdefault(claim, _Standing(queue))

    @workflow.signal(name=LEAVE)
    def leave(self, claim: str) -> None:
        self._line.pop(claim, None)

    def _news(self) -> tuple[str, bool] | None:
        places = enumerate(self._line.items())
        return next(((claim, place == 0) for place, (claim, each) in places if each.told != (place == 0)), None)


@workflow.defn(name=CLAIM, sandboxed=False)
class Claim:
    def __init__(self) -> None:
        self._news: bool | None = None

    @workflow.run
    async def run(self, lock_id: str) -> None:
        await regardless(self._stand(lock_id))

    @workflow.signal(name=TURN)
    def turn(self, holds: bool) -> None:
        self._news = holds

    async def _stand(self, lock_id: str) -> None:
        info = workflow.info()
        assert info.parent
        # A workflow cannot signal-with-start.
        await workflow.execute_local_activity(
            JOIN,
            lock_id,
            start_to_close_timeout=timedelta(seconds=30),
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=10)),
        )
        while True:
            await until(lambda: self._news is not None or workflow.cancellation_reason() is not None)
            holds, self._news = self._news, None
            if workflow.cancellation_reason() is not None:
                break
            if not await _tell(info.parent.workflow_id, info.parent.run_id, TURN, info.workflow_id, holds):
                break
        await _tell(lock_id, None, LEAVE, info.workflow_id)
        while self._news is not None:  # A slow first try at joining may have put this claim back in the line.
            self._news = None
            await _tell(lock_id, None, LEAVE, info.workflow_id)


@dataclass
class _Place:
    resource: str
    owner: asyncio.Task[Any] | None
    holds: bool | None = None
    """None until the claim is in the line."""


class _Places:
    """The locks that one run holds or waits for."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._live = run.require_task()
        self._places: dict[str, _Place] = {}
        self._shown = ""

    def turn(self, claim: str, holds: bool) -> None:
        if place := self._places.get(claim):
            place.holds = holds
            self._show()

    @contextlib.asynccontextmanager
    async def hold(self, resource: str) -> AsyncIterator[None]:
        place = _Place(resource, asyncio.current_task())
        if any((each.resource, each.owner) == (resource, place.owner) for each in self._places.values()):
            yield  # It would wait for itself for ever.
            return
        claim_id = f"{CLAIM}/{workflow.uuid4()}"
        description = f"the lock on '{resource}' ({claim_id})"
        self._places[claim_id] = place
        self._run.unfinished[description] = _freed_on_close
        claim = asyncio.create_task(_claim(claim_id, resource, place))
        try:
            await until(lambda: place.holds or claim.done())
            if not place.holds:
                reason = f"The wait for '{resource}' was broken off in Temporal."
                raise TaskFailure(reason, FailureKind.TERMINATED, public=reason)
            yield
        finally:
            # Nothing is awaited here. A bug in the block must fail the workflow task with the lock still held.
            del self._places[claim_id]
            self._run.unfinished.pop(description, None)
            place.owner = None
            claim.cancel()
            if place.holds is False and not discarded():
                self._show()

    def _show(self) -> None:
        awaited = dict.fromkeys(f"'{each.resource[:200]}'" for each in self._places.values() if each.holds is False)
        text = f"Waiting for {', '.join(awaited)}, which another task holds." if awaited else ""
        shown, self._shown = self._shown, text
        status = self._live.task.status_message
        if text == shown or self._live.recorder.full():
            return
        if text:
            self._live.publish(progress_entry(text, "lock", None, None))
        elif self._live.task.question or (status and text_of(status["parts"]) == shown):
            self._live.publish(e.Working())


def hold(run: Run, resource: str) -> contextlib.AbstractAsyncContextManager[None]:
    if not isinstance(resource, str) or not resource:
        raise ValueError(f"A lock needs the name of a resource, not {resource!r}.")
    # The signal handler keeps them, so that a run with no locks pays nothing.
    places = getattr(workflow.get_signal_handler(TURN), "__self__", None)
    if not isinstance(places, _Places):
        places = _Places(run)
        workflow.set_signal_handler(TURN, places.turn)
    return places.hold(resource)


def lock_id_of(resource: str) -> str:
    """Temporal does not encrypt ids, and a resource is often named after a customer."""
    return f"{LOCK}/{digest('lock', resource)[:32]}"


async def _claim(claim_id: str, resource: str, place: _Place) -> None:
    try:
        await workflow.execute_child_workflow(
            CLAIM,
            lock_id_of(resource),
            id=claim_id,
            task_queue=side_queue(),
            parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
        )
    except ChildWorkflowError:
        # Someone terminated the claim, so it cannot leave the line. A holder still finishes its block first.
        if place.holds:
            await regardless(until(lambda: not place.owner))
        await _tell(lock_id_of(resource), None, LEAVE, claim_id)


async def _tell(workflow_id: str, run_id: str | None, signal: str, *values: Any) -> bool:
    """False if that workflow has closed."""
    try:
        await workflow.get_external_workflow_handle(workflow_id, run_id=run_id).signal(signal, args=values)
    except ApplicationError:
        return False
    return True


async def _freed_on_close() -> None:
    """The parent close policy frees it, after the task's other unfinished work has been called off."""
