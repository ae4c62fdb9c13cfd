"""What Temporal's retention does to a history, done at once."""

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.service import RPCError

from tests.support.rpc import eventually


async def run_ids(client, task):
    """Oldest first."""
    runs = [(await client.get_workflow_handle(task["id"]).describe()).run_id]
    while True:
        first = (await client.get_workflow_handle(task["id"], run_id=runs[0]).fetch_history()).events[0]
        previous = first.workflow_execution_started_event_attributes.continued_execution_run_id
        if not previous:
            return runs
        runs.insert(0, previous)


async def archived(client, task, occasion):
    """Waits for the archiver of one run."""
    await client.get_workflow_handle(f"{task['id']}.archive.{occasion}").result()


async def forget(client, task, *runs):
    async def gone():
        for run_id in runs:
            try:
                await client.get_workflow_handle(task["id"], run_id=run_id).fetch_history()
            except RPCError:
                continue
            return False
        return True

    for run_id in runs:
        execution = WorkflowExecution(workflow_id=task["id"], run_id=run_id)
        request = DeleteWorkflowExecutionRequest(namespace=client.namespace, workflow_execution=execution)
        await client.workflow_service.delete_workflow_execution(request)
    await eventually(gone)


async def archive_and_forget(client, task):
    runs = await run_ids(client, task)
    for run_id in runs:
        await archived(client, task, run_id)
    await forget(client, task, *runs)
