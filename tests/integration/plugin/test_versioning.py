"""Workers of a team's own under Worker Versioning. The system tests take a whole release through."""

import contextlib

import pytest
from temporalio import workflow
from temporalio.api.workflowservice.v1 import SetWorkerDeploymentCurrentVersionRequest
from temporalio.common import VersioningBehavior, WorkerDeploymentVersion
from temporalio.service import RPCError
from temporalio.worker import Worker, WorkerDeploymentConfig

from a2a_temporal import agent, current_task
from tests.support.rpc import eventually, text


@agent(name="declared")
@workflow.defn(sandboxed=False, versioning_behavior=VersioningBehavior.PINNED)
class Declared:
    @workflow.run
    async def run(self, resource: str) -> str:
        async with current_task().lock(resource):
            return "held"


@agent(name="undeclared")
@workflow.defn(sandboxed=False)
class Undeclared:
    @workflow.run
    async def run(self, resource: str) -> str:
        async with current_task().lock(resource):
            return "held"


@pytest.mark.parametrize(("cls", "versioned"), [(Declared, True), (Undeclared, False)])
async def test_our_workflows_run_beside_a_worker_whose_deployment_has_no_default_behavior(serve, rpc, cls, versioned):
    served = await serve(cls, start_worker=False)
    queue = served.task_queue
    deployment = WorkerDeploymentConfig(WorkerDeploymentVersion(queue, "1"), use_worker_versioning=versioned)
    client = rpc(served.url)

    async def made_current():
        request = SetWorkerDeploymentCurrentVersionRequest(namespace="default", deployment_name=queue, build_id="1")
        with contextlib.suppress(RPCError):  # The server has yet to see the first poll.
            return await served.client.workflow_service.set_worker_deployment_current_version(request)

    async def counts_as_served():
        return (await client.http.get(f"{served.url}/readyz")).json()["taskQueuesWithoutWorker"] == []

    async with Worker(served.client, task_queue=queue, workflows=[cls], deployment_config=deployment):
        if versioned:
            assert not await counts_as_served()
            await eventually(made_current)
        await eventually(counts_as_served)
        assert text(await client.until(await client.send(queue, wait=False), "completed")) == "held"
