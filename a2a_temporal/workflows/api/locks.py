"""`task.lock(resource)`: the task's side of a lock. `builtin/locks.py` explains the whole mechanism."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError

from ...contracts import names
from ...contracts.publishing import progress_entry
from ...exceptions import TaskFailure
from ...journal import entries as e
from ...journal.states import FailureKind
from ...protocol.parts import text_of
from ..runtime.run import WorkflowRun, side_queue
from ..runtime.waiting import being_collected, shielded, signal_workflow, until


@dataclass
class _LockRequest:
    """One `async with task.lock(...)`. `owner` is the coroutine inside it, until the block ends."""

    resource: str
    owner: asyncio.Task[Any] | None
    holds: bool | None = None
    """None until the claim is in the lock's queue."""


class _LockRequests:
    """The locks that one run holds or waits for."""

    def __init__(self, run: WorkflowRun) -> None:
        self._run = run
        self._runtime = run.require_task()
        self._requests: dict[str, _LockRequest] = {}
        self._shown = ""
        self._answers: set[asyncio.Task[bool]] = set()

    def on_turn(self, claim: str, holds: bool) -> None:
        request = self._requests.get(claim)
        if request:
            request.holds = holds
            self._show_waiting()

    def on_check(self, claim: str) -> None:
        """A claim was cancelled, and asks whether the block is over. No answer means that it is not."""
        if claim not in self._requests and workflow.patched(names.LOCK_CANCELS_PATCH):
            answer = asyncio.create_task(signal_workflow(claim, None, names.LOCK_LEAVE_SIGNAL))
            self._answers.add(answer)
            answer.add_done_callback(self._answers.discard)

    @contextlib.asynccontextmanager
    async def hold(self, resource: str) -> AsyncIterator[None]:
        request = _LockRequest(resource, asyncio.current_task())
        if any((other.resource, other.owner) == (resource, request.owner) for other in self._requests.values()):
            yield  # It would wait for itself for ever.
            return
        claim_id = f"{names.CLAIM_WORKFLOW}/{workflow.uuid4()}"
        description = f"the lock on '{resource}' ({claim_id})"
        self._requests[claim_id] = request
        self._run.unfinished[description] = _freed_on_close
        claim = asyncio.create_task(_claim(claim_id, resource, request))
        try:
            await until(lambda: request.holds or claim.done())
            if not request.holds:
                reason = f"The wait for '{resource}' was broken off in Temporal."
                raise TaskFailure(reason, FailureKind.TERMINATED, public=reason)
            yield
        finally:
            # Nothing is awaited here. A bug in the block must fail the workflow task with the lock still held.
            del self._requests[claim_id]
            self._run.unfinished.pop(description, None)
            request.owner = None
            claim.cancel(names.LOCK_RELEASED_REASON)
            if request.holds is False and not being_collected():
                self._show_waiting()

    def _show_waiting(self) -> None:
        resources = [request.resource[:200] for request in self._requests.values() if request.holds is False]
        awaited = dict.fromkeys(f"'{resource}'" for resource in resources)
        text = f"Waiting for {', '.join(awaited)}, which another task holds." if awaited else ""
        shown, self._shown = self._shown, text
        status = self._runtime.task.status_message
        if text == shown or self._runtime.journal.full():
            return
        if text:
            self._runtime.journal.publish(progress_entry(text, "lock", None, None))
        elif self._runtime.task.question or (status and text_of(status["parts"]) == shown):
            self._runtime.journal.publish(e.Working())


def hold(run: WorkflowRun, resource: str) -> contextlib.AbstractAsyncContextManager[None]:
    if not isinstance(resource, str) or not resource:
        raise ValueError(f"A lock needs the name of a resource, not {resource!r}.")
    # The signal handler keeps them, so that a run with no locks pays nothing.
    requests = getattr(workflow.get_signal_handler(names.LOCK_TURN_SIGNAL), "__self__", None)
    if not isinstance(requests, _LockRequests):
        requests = _LockRequests(run)
        workflow.set_signal_handler(names.LOCK_TURN_SIGNAL, requests.on_turn)
        workflow.set_signal_handler(names.LOCK_CHECK_SIGNAL, requests.on_check)
    return requests.hold(resource)


async def _claim(claim_id: str, resource: str, request: _LockRequest) -> None:
    try:
        await workflow.execute_child_workflow(
            names.CLAIM_WORKFLOW,
            names.lock_id_of(resource),
            id=claim_id,
            task_queue=side_queue(),
            parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
        )
    except ChildWorkflowError:
        # Someone terminated the claim, so it cannot leave the queue. A holder still finishes its block first.
        if request.holds:
            await shielded(until(lambda: not request.owner))
        await signal_workflow(names.lock_id_of(resource), None, names.LOCK_LEAVE_SIGNAL, claim_id)


async def _freed_on_close() -> None:
    """The parent close policy frees it, after the task's other unfinished work has been called off."""
