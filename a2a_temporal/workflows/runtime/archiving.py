"""The task's side of the archive. A task whose memo asks for none gets no command from here."""

import asyncio
import contextlib

from temporalio import workflow
from temporalio.exceptions import WorkflowAlreadyStartedError

from ...contracts import names
from ...contracts.memo import TaskMemo


def start_archiver(memo: TaskMemo | None) -> asyncio.Task[None] | None:
    """Starts the child that archives this run."""
    # A worker that knows no archive ignores the memo's key, and may have begun this run.
    if not (memo and memo.archive and workflow.patched(names.ARCHIVE_PATCH)):
        return None
    return asyncio.create_task(_start())


async def _start() -> None:
    info = workflow.info()
    with contextlib.suppress(WorkflowAlreadyStartedError):  # This run is a reset of the one that started it.
        await workflow.start_child_workflow(
            names.ARCHIVE_WORKFLOW,
            id=names.archiver_id(info.workflow_id, info.run_id),
            task_queue=names.side_queue_of(info.task_queue),
            parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            static_summary="Archives an A2A task",
        )
