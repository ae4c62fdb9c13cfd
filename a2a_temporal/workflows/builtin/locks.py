"""The workflows behind `task.lock(resource)`. Tasks take turns, in order, and nothing polls.

- `LockWorkflow`, one for each resource, keeps the queue of claims, and ends when it is empty. The first claim holds the
  lock. The workflow moves to its holder's task queue, so it needs no worker but the one that its holder needs anyway.
- `ClaimWorkflow` is one place in that queue, and a child of the task. It joins by signal-with-start, and passes each
  "you hold it" or "you wait" from the lock on to the task.

A claim leaves when it is cancelled: by the task at the end of the block, or by Temporal's parent close policy when the
task's run closes in any way, termination included. So a holder that is gone does not keep the lock.

Anyone else may cancel a claim too, while its task is still inside the block. So a claim that holds the lock leaves only
if the cancel gives the task's own reason, or if the task's run has closed. Otherwise it continues as new, since a run
can be cancelled only once. The cancel that counts may have been lost in between, so the new run asks the task again.
It goes on asking, ever more rarely: a worker of the first release gives no reason and no answer. The lock itself
ignores a cancel.

If someone terminates the claim itself, the task leaves the queue for it (`api/locks.py`), and the lock drops any claim
that it cannot signal. If a slow first attempt to join lands after the claim has left, the claim leaves again.
"""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

from ...contracts import names
from ..runtime.waiting import shielded, signal_workflow, until

_FIRST_CHECK_PAUSE = 2.0


@dataclass
class _Waiter:
    """A claim in the lock's queue, and the task queue that it runs on."""

    queue: str
    told: bool | None = None
    """Whether the claim was last told that it holds."""


@workflow.defn(name=names.LOCK_WORKFLOW, sandboxed=False)
class LockWorkflow:
    """Keeps the claims on one resource in order, and tells each whether it holds the lock."""

    @workflow.init
    def __init__(self, waiters: Any, home: str) -> None:
        # A list as it travels, since a converter sorts the keys of an object.
        self._waiters = {claim: _Waiter(queue, told) for claim, queue, told in waiters}

    @workflow.run
    async def run(self, waiters: Any, home: str) -> None:
        """`home` is this run's task queue. `workflow.info()` gives another in a replay."""
        serving = asyncio.create_task(self._serve(home))
        try:
            await asyncio.shield(serving)
        except asyncio.CancelledError:
            # A new run would not know the holder, and would let a second one in.
            if workflow.cancellation_reason() is None or not workflow.patched(names.LOCK_CANCELS_PATCH):
                raise
            await shielded(serving)

    async def _serve(self, home: str) -> None:
        while self._waiters:
            untold = self._next_untold()
            # It moves to the holder's task queue only once every claim has been told where it stands.
            queue = home if untold else next(iter(self._waiters.values())).queue
            if workflow.info().is_continue_as_new_suggested() or queue != home:
                waiters = [[claim, waiter.queue, waiter.told] for claim, waiter in self._waiters.items()]
                workflow.continue_as_new(args=[waiters, queue], task_queue=queue)
            if not untold:
                await until(
                    lambda: not self._waiters or self._next_untold() or workflow.info().is_continue_as_new_suggested()
                )
                continue
            claim, holds = untold
            self._waiters[claim].told = holds
            if not await signal_workflow(claim, None, names.LOCK_TURN_SIGNAL, holds):
                self.leave(claim)

    @workflow.signal(name=names.LOCK_JOIN)
    def join(self, claim: str, queue: str) -> None:
        self._waiters.setdefault(claim, _Waiter(queue))

    @workflow.signal(name=names.LOCK_LEAVE_SIGNAL)
    def leave(self, claim: str) -> None:
        self._waiters.pop(claim, None)

    def _next_untold(self) -> tuple[str, bool] | None:
        """The first claim that has yet to be told where it stands, and whether it holds the lock."""
        for place, (claim, waiter) in enumerate(self._waiters.items()):
            if waiter.told != (place == 0):
                return claim, place == 0
        return None


@workflow.defn(name=names.CLAIM_WORKFLOW, sandboxed=False)
class ClaimWorkflow:
    """Waits for and holds a lock for its parent task, until it is cancelled."""

    def __init__(self) -> None:
        self._untold: bool | None = None
        self._holds = False
        """The task may have been told that it holds the lock."""

    @workflow.run
    async def run(self, lock_id: str) -> None:
        if workflow.info().continued_run_id:
            await shielded(self._go_on_holding())
        else:
            await shielded(self._join_and_relay(lock_id))
        await shielded(self._leave(lock_id))

    @workflow.signal(name=names.LOCK_TURN_SIGNAL)
    def turn(self, holds: bool) -> None:
        self._untold = holds

    @workflow.signal(name=names.LOCK_LEAVE_SIGNAL)
    def released(self) -> None:
        """The task's answer to a check, if it has left the block."""
        self._holds = False

    async def _join_and_relay(self, lock_id: str) -> None:
        # A workflow cannot signal-with-start.
        await workflow.execute_local_activity(
            names.LOCK_JOIN,
            lock_id,
            start_to_close_timeout=timedelta(seconds=30),
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=10)),
        )
        while True:
            await until(lambda: self._untold is not None or workflow.cancellation_reason() is not None)
            holds, self._untold = self._untold, None
            if workflow.cancellation_reason() is not None:
                break
            self._holds = bool(holds)
            if not await _tell_task(names.LOCK_TURN_SIGNAL, holds):
                self._holds = False
                break

    async def _go_on_holding(self) -> None:
        self._holds = True
        pause = _FIRST_CHECK_PAUSE
        while not self._may_leave():
            await self._check_with_task()
            await until(self._may_leave, pause)
            pause *= 2

    def _may_leave(self) -> bool:
        return not self._holds or workflow.cancellation_reason() is not None

    async def _check_with_task(self) -> None:
        if not await _tell_task(names.LOCK_CHECK_SIGNAL):
            self._holds = False

    async def _leave(self, lock_id: str) -> None:
        info = workflow.info()
        in_doubt = self._holds and workflow.cancellation_reason() != names.LOCK_RELEASED_REASON
        if in_doubt and workflow.patched(names.LOCK_CANCELS_PATCH):
            await self._check_with_task()
            if self._holds:
                workflow.continue_as_new(lock_id)
        await signal_workflow(lock_id, None, names.LOCK_LEAVE_SIGNAL, info.workflow_id)
        while self._untold is not None:  # A slow first try at joining may have put this claim back in the queue.
            self._untold = None
            await signal_workflow(lock_id, None, names.LOCK_LEAVE_SIGNAL, info.workflow_id)


async def _tell_task(signal: str, *values: Any) -> bool:
    """Signals a claim's task, with the claim's id first. False if its run has closed."""
    info = workflow.info()
    assert info.parent
    return await signal_workflow(info.parent.workflow_id, info.parent.run_id, signal, info.workflow_id, *values)
