"""x"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

from ...contracts import names
from ..runtime.waiting import shielded, signal_workflow, until


@dataclass
class _Waiter:
    queue: str
    told: bool | None = None
    """Whether the claim was last told that it holds."""


@workflow.defn(name=names.LOCK_WORKFLOW, sandboxed=False)
class LockWorkflow:
    @workflow.init
    def __init__(self, line: Any, home: str) -> None:
        # A list as it travels, since a converter sorts the keys of an object.
        self._line = {claim: _Waiter(queue, told) for claim, queue, told in line}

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
            if not await signal_workflow(claim, None, names.LOCK_TURN_SIGNAL, holds):
                self.leave(claim)

    @workflow.signal(name=names.LOCK_JOIN)
    def join(self, claim: str, queue: str) -> None:
        self._line.setdefault(claim, _Waiter(queue))

    @workflow.signal(name=names.LOCK_LEAVE_SIGNAL)
    def leave(self, claim: str) -> None:
        self._line.pop(claim, None)

    def _news(self) -> tuple[str, bool] | None:
        places = enumerate(self._line.items())
        return next(((claim, place == 0) for place, (claim, each) in places if each.told != (place == 0)), None)


@workflow.defn(name=names.CLAIM_WORKFLOW, sandboxed=False)
class ClaimWorkflow:
    def __init__(self) -> None:
        self._news: bool | None = None

    @workflow.run
    async def run(self, lock_id: str) -> None:
        await shielded(self._stand(lock_id))

    @workflow.signal(name=names.LOCK_TURN_SIGNAL)
    def turn(self, holds: bool) -> None:
        self._news = holds

    async def _stand(self, lock_id: str) -> None:
        info = workflow.info()
        assert info.parent
        # A workflow cannot signal-with-start.
        await workflow.execute_local_activity(
            names.LOCK_JOIN,
            lock_id,
            start_to_close_timeout=timedelta(seconds=30),
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=10)),
        )
        while True:
            await until(lambda: self._news is not None or workflow.cancellation_reason() is not None)
            holds, self._news = self._news, None
            if workflow.cancellation_reason() is not None:
                break
            if not await signal_workflow(
                info.parent.workflow_id, info.parent.run_id, names.LOCK_TURN_SIGNAL, info.workflow_id, holds
            ):
                break
        await signal_workflow(lock_id, None, names.LOCK_LEAVE_SIGNAL, info.workflow_id)
        while self._news is not None:  # A slow first try at joining may have put this claim back in the line.
            self._news = None
            await signal_workflow(lock_id, None, names.LOCK_LEAVE_SIGNAL, info.workflow_id)
