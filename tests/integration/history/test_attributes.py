import uuid

import pytest
from google.protobuf.duration_pb2 import Duration
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError

from a2a_temporal.history import attributes
from tests.support.frontend import frontend_of
from tests.support.rpc import eventually

RIGHT = {"A2AState": "Keyword", "A2AUpdated": "Datetime", "A2AKeywords": "KeywordList"}
WRONG = [
    ("A2AState", "Int"),
    ("A2AState", "Text"),
    ("A2AState", "KeywordList"),
    ("A2AUpdated", "Keyword"),
    ("A2AKeywords", "Keyword"),
]


async def namespace_with(address, types):
    client = await Client.connect(address, namespace=uuid.uuid4().hex)
    retention = Duration(seconds=86_400)
    await client.workflow_service.register_namespace(
        RegisterNamespaceRequest(namespace=client.namespace, workflow_execution_retention_period=retention)
    )
    wanted = {
        name: IndexedValueType.Value(f"INDEXED_VALUE_TYPE_{kind.replace('List', '_List').upper()}")
        for name, kind in types.items()
    }

    async def usable():
        try:
            request = AddSearchAttributesRequest(namespace=client.namespace, search_attributes=wanted)
            await client.operator_service.add_search_attributes(request)
            return await client.count_workflows("A2AState IS NULL")
        except RPCError:
            return None

    await eventually(usable)
    return client.namespace


@pytest.mark.parametrize(("name", "kind"), WRONG)
async def test_an_attribute_of_another_type_is_named_with_or_without_the_operator_service(temporal, name, kind):
    namespace = await namespace_with(temporal, RIGHT | {name: kind})
    async with frontend_of(temporal) as frontend:
        client = await Client.connect(frontend.address, namespace=namespace)
        for refused in ((), ["OperatorService"]):
            frontend.refused = refused
            with pytest.raises(attributes.NotRegistered, match=f"{name} exists .* as {kind}, but not as {RIGHT[name]}"):
                await attributes.register(client, try_a_start=True)


async def test_setup_confirms_the_right_types_without_the_operator_service_and_leaves_nothing_running(temporal):
    async with frontend_of(temporal) as frontend:
        await attributes.register(await Client.connect(temporal))
        frontend.refused = ["OperatorService"]
        await attributes.register(await Client.connect(frontend.address), try_a_start=True)
    assert frontend.calls["StartWorkflowExecution"] == frontend.calls["TerminateWorkflowExecution"] == 1
