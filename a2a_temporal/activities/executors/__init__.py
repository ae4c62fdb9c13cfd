"""Runs a2a-sdk executors. This file stays light: the SDK's server is imported only where settings name an executor."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from temporalio import activity
from temporalio.exceptions import ApplicationError

from ...contracts import names
from ...contracts.executor import ExecutorTurn
from ...history.cache import TaskCache
from ...history.stream import TaskEventStream
from ...settings.adopted import AdoptedExecutor
from ..heartbeats import heartbeating

if TYPE_CHECKING:
    from .calls import ExecutorCall
    from .conversion import TaskConverter


class ExecutorActivities:
    """The activities that call `execute` and `cancel` on the executors that the settings name."""

    def __init__(self, settings: Mapping[str, AdoptedExecutor]) -> None:
        """Loads each executor now, so that a broken path stops the worker instead of failing its tasks."""
        self.activities = [self._execute, self._cancel]
        self._executors = {}
        # So that a turn reads and converts only what is new since this worker's last turn of the task.
        self._tasks: TaskCache | None = None
        self._converters: WeakKeyDictionary[TaskEventStream, TaskConverter] = WeakKeyDictionary()
        if settings:
            from .loading import load_executor

            self._executors = {name: load_executor(name, adopted.executor) for name, adopted in settings.items()}

    @activity.defn(name=names.EXECUTOR_TURN_ACTIVITY)
    async def _execute(self, plain: Any) -> Any:
        return await self._call(ExecutorTurn.model_validate(plain), cancel=False)

    @activity.defn(name=names.EXECUTOR_CANCEL_ACTIVITY)
    async def _cancel(self, plain: Any) -> Any:
        return await self._call(ExecutorTurn.model_validate(plain), cancel=True)

    async def _call(self, turn: ExecutorTurn, *, cancel: bool) -> Any:
        with heartbeating(0.25):
            activity.heartbeat()
            call = await self._prepare(turn)
            return (await call.run(cancel=cancel)).to_dict()

    async def _prepare(self, turn: ExecutorTurn) -> "ExecutorCall":
        task_id = activity.info().workflow_id
        assert task_id
        self._tasks = self._tasks or TaskCache(activity.client())
        try:
            stream = await self._tasks.read(task_id)
        except (Exception, asyncio.CancelledError) as error:
            raise ApplicationError("The worker could not read the task.", type=names.TURN_NOT_BEGUN_ERROR) from error
        task = stream.task
        if task.origin.agent not in self._executors:
            text = f"This worker's settings have no [executors.{task.origin.agent}]."
            raise ApplicationError(text, type=names.TURN_NOT_BEGUN_ERROR)
        from .calls import ExecutorCall
        from .conversion import TaskConverter

        converter = self._converters.setdefault(stream, TaskConverter())
        return ExecutorCall(self._executors[task.origin.agent], stream.follower, converter, turn)
