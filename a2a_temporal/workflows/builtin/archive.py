"""Has a run of a task archived once it has closed, however it closes."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from ...contracts import names
from ..runtime.waiting import shielded, until


@workflow.defn(name=names.ARCHIVE_WORKFLOW)
class ArchiveWorkflow:
    """Its id names the task. As a run's child it waits to be cancelled, which Temporal does when that run closes.

    A bridge starts one too, with no parent, after it has terminated a task.
    """

    @workflow.run
    async def run(self) -> None:
        await shielded(self._archive())

    async def _archive(self) -> None:
        info = workflow.info()
        await until(lambda: not info.parent or workflow.cancellation_reason() is not None)
        await workflow.execute_activity(
            names.ARCHIVE_ACTIVITY,
            info.workflow_id.partition(".")[0],
            start_to_close_timeout=timedelta(minutes=2),
            retry_policy=RetryPolicy(maximum_interval=timedelta(minutes=10)),
        )
