"""The index of one caller's tasks in one context. `history/contexts.py` says how it is joined and read.

Its history is the index, so nothing waits for this code. It only keeps that history short, and closes the run once
every task has ended.
"""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

from ...contracts import names
from ...contracts.conversations import ContextIndex, ContextMember
from ..runtime.waiting import until

_FIRST_PAUSE = timedelta(hours=1)
_LONGEST_PAUSE = timedelta(days=30)
_STARTS_WITHIN = timedelta(hours=1)
"""How long a bridge may take between joining a task and starting it."""
_JOINS_PER_RUN = 32


@workflow.defn(name=names.CONTEXT_WORKFLOW, sandboxed=False)
class ContextWorkflow:
    """Looks at its open tasks after each pause, which doubles, and whenever enough have joined."""

    @workflow.init
    def __init__(self, plain: Any) -> None:
        self._index = ContextIndex.model_validate(plain)
        # A look costs a call for each open task, so with many of those it is taken less often.
        self._room = max(_JOINS_PER_RUN, len(self._index.open_ids()) // 4)

    @workflow.run
    async def run(self, plain: Any) -> Any:
        pause = _FIRST_PAUSE
        while True:
            await until(lambda: self._room <= 0, pause.total_seconds())
            await self._look()
            if self._room <= 0 or workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(self._index.to_dict())
            if not self._index.open_ids():
                return self._index.to_dict()
            pause = min(pause * 2, _LONGEST_PAUSE)

    @workflow.signal(name=names.CONTEXT_JOIN_SIGNAL)
    def join(self, plain: Any) -> None:
        self._index.add(ContextMember.model_validate(plain))
        self._room -= 1

    async def _look(self) -> None:
        tasks = self._index.tasks
        asked = [tasks[task_id] for task_id in self._index.open_ids()]
        too_old = workflow.now() - _STARTS_WITHIN
        running: dict[str, bool] = await workflow.execute_activity(
            names.CONTEXT_LOOK_ACTIVITY,
            [member.id for member in asked],
            start_to_close_timeout=timedelta(minutes=2),
            retry_policy=RetryPolicy(maximum_interval=timedelta(minutes=10)),
        )
        for member in asked:
            runs = running.get(member.id)
            if runs is False:
                member.ended = True
            # It never started, or has expired. If it joined again meanwhile, the index holds another member by now.
            elif runs is None and member.joined < too_old and tasks[member.id] is member:
                del tasks[member.id]
        self._index.compact()
