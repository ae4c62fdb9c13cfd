"""A second namespace, whose workflows reach a task queue through a Nexus endpoint."""

import uuid
from datetime import timedelta

from temporalio.api.nexus.v1 import EndpointSpec, EndpointTarget
from temporalio.api.operatorservice.v1 import CreateNexusEndpointRequest, DeleteNexusEndpointRequest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError

from .rpc import eventually


async def other_namespace(address):
    """A client with no plugin."""
    client = await Client.connect(address, namespace=f"callers-{uuid.uuid4().hex[:8]}")
    request = RegisterNamespaceRequest(
        namespace=client.namespace, workflow_execution_retention_period=timedelta(days=1)
    )
    await client.workflow_service.register_namespace(request)

    async def usable():
        try:
            await client.get_workflow_handle("none").describe()
        except RPCError as error:
            return "amespace" not in error.message

    await eventually(usable)
    return client


async def endpoint(stack, client, name, task_queue):
    """Leads to `task_queue` in the default namespace, until the test ends."""
    target = EndpointTarget(worker=EndpointTarget.Worker(namespace="default", task_queue=task_queue))
    request = CreateNexusEndpointRequest(spec=EndpointSpec(name=name, target=target))
    made = (await client.operator_service.create_nexus_endpoint(request)).endpoint
    removal = DeleteNexusEndpointRequest(id=made.id, version=made.version)
    stack.push_async_callback(client.operator_service.delete_nexus_endpoint, removal)
