"""Workflows that call the drill's agent through Nexus. Their worker is outside the system, and is never killed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.api.nexus.v1 import EndpointSpec, EndpointTarget
from temporalio.api.operatorservice.v1 import CreateNexusEndpointRequest, DeleteNexusEndpointRequest
from temporalio.client import Client
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import CancelledError, NexusOperationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from .jobs import Job

T = TypeVar("T")


@workflow.defn
class CallDrill:
    @workflow.run
    async def run(self, endpoint: str, job: dict[str, Any]) -> str:
        """The ending that the operation had, as a task's state."""
        try:
            await workflow.create_nexus_client(service="a2a", endpoint=endpoint).execute_operation("drill", job)
        except NexusOperationError as error:
            return "TASK_STATE_CANCELED" if isinstance(error.cause, CancelledError) else "TASK_STATE_FAILED"
        return "TASK_STATE_COMPLETED"


class NexusCallers:
    """One calling workflow for each job. Every call waits out a restart of Temporal."""

    def __init__(self, client: Client, endpoint: str) -> None:
        self._client = client
        self._endpoint = endpoint
        self.task_queue = f"{endpoint}-callers"

    async def start(self, job: Job) -> str:
        """The id of the task that the operation made."""

        async def start_once() -> None:
            with contextlib.suppress(WorkflowAlreadyStartedError):
                await self._client.start_workflow(
                    CallDrill.run,
                    args=[self._endpoint, job.model_dump()],
                    id=job.name,
                    task_queue=self.task_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )

        await _persistently(start_once)
        while not (task_id := await _persistently(partial(self._task_of, job))):
            await asyncio.sleep(2)  # Lists lag. An operation that was refused has no task, and counts as lost.
        return task_id

    async def _task_of(self, job: Job) -> str | None:
        handle = self._client.get_workflow_handle(job.name)
        async for event in handle.fetch_history_events(wait_new_event=True):
            if event.HasField("nexus_operation_started_event_attributes"):
                return event.links[0].workflow_event.workflow_id
        # A start that was retried after its task had closed got the outcome as its reply, and no link.
        caller = await handle.describe()
        assert caller.close_time
        meanwhile = f"StartTime >= '{caller.start_time.isoformat()}' AND CloseTime <= '{caller.close_time.isoformat()}'"
        async for run in self._client.list_workflows(f"TaskQueue = '{self._endpoint}' AND {meanwhile}"):
            history = await self._client.get_workflow_handle(run.id).fetch_history()
            if any(f'"{job.name}"'.encode() in event.SerializeToString() for event in history.events):
                return run.id
        return None

    async def cancel(self, job: Job) -> None:
        await _persistently(self._client.get_workflow_handle(job.name).cancel)

    async def ending(self, job: Job) -> str:
        ending: str = await _persistently(self._client.get_workflow_handle(job.name).result)
        return ending


@contextlib.asynccontextmanager
async def nexus_callers(address: str, task_queue: str) -> AsyncIterator[NexusCallers]:
    """Makes an endpoint that leads to `task_queue`, and has its name."""
    client = await Client.connect(address)
    target = EndpointTarget(worker=EndpointTarget.Worker(namespace=client.namespace, task_queue=task_queue))
    request = CreateNexusEndpointRequest(spec=EndpointSpec(name=task_queue, target=target))
    made = (await client.operator_service.create_nexus_endpoint(request)).endpoint
    callers = NexusCallers(client, task_queue)
    runner = UnsandboxedWorkflowRunner()
    try:
        async with Worker(client, task_queue=callers.task_queue, workflows=[CallDrill], workflow_runner=runner):
            yield callers
    finally:
        removal = DeleteNexusEndpointRequest(id=made.id, version=made.version)
        await client.operator_service.delete_nexus_endpoint(removal)


async def _persistently(call: Callable[[], Awaitable[T]]) -> T:
    while True:
        with contextlib.suppress(RPCError):
            return await call()
        await asyncio.sleep(1)
