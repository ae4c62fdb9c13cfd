"""Goes on asking a remote to cancel, after the workflow that gave it the work has stopped waiting."""

import contextlib
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import WorkflowAlreadyStartedError

from ...contracts import remote as orders
from ...contracts.remote import Target
from ...protocol.digests import digest
from ..delegation import steps
from ..runtime.run import side_queue

LATE_CANCEL = "a2a.late-cancel"

_PATIENCE = timedelta(days=1)


@workflow.defn(name=LATE_CANCEL)
class LateCancel:
    @workflow.run
    async def run(self, plain: Any) -> str | None:
        target = Target.model_validate(plain)
        report = await steps.start(orders.CANCEL, target, f"cancel at {target.remote}", within=_PATIENCE)
        return orders.Report.model_validate(report).cancel


async def cancel_later(target: Target) -> None:
    with contextlib.suppress(WorkflowAlreadyStartedError):  # An earlier try has handed it over.
        child = await workflow.start_child_workflow(
            LATE_CANCEL,
            target.plain(),
            id=f"a2a-cancel-{digest(target.message_id, target.task_id)[:32]}",
            task_queue=side_queue(),
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
            static_summary="Cancels the task of a remote that was out of reach",
        )
        child.add_done_callback(steps.unreported)
