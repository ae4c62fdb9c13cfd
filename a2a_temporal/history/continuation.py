"""Encodes a task for the continue-as-new header and back. Temporal gives headers to no codec unless told to."""

from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import (
    DataConverter,
    StorageDriverStoreContext,
    StorageDriverWorkflowInfo,
    WorkflowSerializationContext,
)

from ..internals.temporal import storing_for


def converter_for(client: Client, workflow_id: str) -> DataConverter:
    """The client's converter as the workflow uses it: a codec may be keyed on the workflow id."""
    return client.data_converter.with_context(WorkflowSerializationContext(client.namespace, workflow_id))


async def pack(client: Client, workflow_id: str, continued: Any) -> bytes:
    owner = StorageDriverStoreContext(target=StorageDriverWorkflowInfo(namespace=client.namespace, id=workflow_id))
    [payload] = await storing_for(converter_for(client, workflow_id), owner).encode([continued])
    return payload.SerializeToString()


async def unpack(client: Client, workflow_id: str, packed: bytes) -> Any:
    [continued] = await converter_for(client, workflow_id).decode([Payload.FromString(packed)])
    return continued
