"""Tells why an adopted workflow makes no progress, which Temporal does not tell its parent."""

import re
import time

from temporalio import activity
from temporalio.api.enums.v1 import PendingWorkflowTaskState
from temporalio.converter import WorkflowSerializationContext
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from ..contracts import names
from ..contracts.adopted import ChildCondition

_UNCLAIMED_SECONDS = 3
# No error code says this, so these are the words of the Python, .NET and Ruby; TypeScript; Go; and Java SDKs.
_UNKNOWN_TYPE = re.compile(
    "not registered on this worker|no such function is exported|unable to find workflow type|unknown workflow type",
    re.IGNORECASE,
)


@activity.defn(name=names.WATCH_CHILD_ACTIVITY)
async def watch_child(child_id: str, known: str) -> str:
    condition = await _condition(child_id)
    if condition == known:
        raise ApplicationError(f"No change: {known}", type="NoChange", category=ApplicationErrorCategory.BENIGN)
    return condition


async def _condition(child_id: str) -> ChildCondition:
    client = activity.client()
    child = client.get_workflow_handle(child_id)
    described = (await child.describe()).raw_description
    if not described.HasField("pending_workflow_task"):
        return "running"
    pending = described.pending_workflow_task
    if pending.attempt <= 1:
        unclaimed = pending.state == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED
        late = time.time() - pending.scheduled_time.seconds > _UNCLAIMED_SECONDS
        return "no-worker" if unclaimed and late else "running"
    context = WorkflowSerializationContext(namespace=client.namespace, workflow_id=child_id)
    converter = client.data_converter.with_context(context)
    unknown = False
    async for event in child.fetch_history_events(page_size=50):
        # Once it has begun, a worker that does not know it is a deploy gone wrong, and the work must be kept.
        started = event.workflow_execution_started_event_attributes
        if started.continued_execution_run_id or event.HasField("workflow_task_completed_event_attributes"):
            return "stalled"
        if event.HasField("workflow_task_failed_event_attributes"):
            failure = await converter.decode_failure(event.workflow_task_failed_event_attributes.failure)
            unknown = bool(_UNKNOWN_TYPE.search(str(failure)))
    return "unknown-type" if unknown else "stalled"
