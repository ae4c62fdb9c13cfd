import asyncio

from temporalio.api.workflowservice.v1 import CountWorkflowExecutionsRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from a2a_temporal.testing import TemporalServer


async def test_dynamic_config_reaches_the_server():
    async with TemporalServer(dynamic_config={"frontend.namespaceRPS.visibility": 1}) as server:
        service = (await Client.connect(server.address)).workflow_service
        request = CountWorkflowExecutionsRequest(namespace="default")
        calls = [service.count_workflow_executions(request) for _ in range(20)]
        replies = await asyncio.gather(*calls, return_exceptions=True)
    assert {reply.status for reply in replies if isinstance(reply, RPCError)} == {RPCStatusCode.RESOURCE_EXHAUSTED}
