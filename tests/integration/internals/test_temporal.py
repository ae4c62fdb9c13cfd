"""Each test fails if a private part of `temporalio` that we use has changed."""

import asyncio
import dataclasses
import uuid
from datetime import timedelta

import pytest
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.converter import DataConverter, ExternalStorage, StorageDriverStoreContext, StorageDriverWorkflowInfo
from temporalio.worker import Worker

from a2a_temporal.devserver.server import free_port
from a2a_temporal.internals import temporal as internals
from a2a_temporal.storage import FolderDriver


@activity.defn
async def double(number: int) -> int:
    return 2 * number


@workflow.defn(name="stubborn", sandboxed=False)
class Stubborn:
    @workflow.run
    async def run(self) -> str:
        self.cancels = []
        internals.intercept_cancel(asyncio.current_task(), lambda: not self.cancels.append("intercepted"))
        await workflow.execute_local_activity(double, 21, start_to_close_timeout=timedelta(seconds=30))
        await asyncio.create_task(self.cancelled())
        return self.cancels[0]

    async def cancelled(self):
        await workflow.wait([asyncio.create_task(workflow.wait_condition(lambda: self.cancels))])

    @workflow.query
    def ready(self) -> bool:
        return True


def test_definitions_are_found():
    assert internals.workflow_type_of(Stubborn) == ("stubborn", Stubborn.run)
    assert internals.workflow_type_of(dict) is None
    assert internals.is_activity(double) and not internals.is_activity(print)


async def test_a_native_cancel_is_intercepted_and_a_local_activitys_result_is_read(temporal):
    client, queue = await Client.connect(temporal), uuid.uuid4().hex
    async with Worker(client, task_queue=queue, workflows=[Stubborn], activities=[double]):
        handle = await client.start_workflow(Stubborn.run, id=queue, task_queue=queue)
        await handle.query(Stubborn.ready)
        await handle.cancel()
        assert await handle.result() == "intercepted"
    markers = [event.marker_recorded_event_attributes for event in (await handle.fetch_history()).events]
    [result] = filter(None, map(internals.local_activity_result, markers))
    assert (result.activity_type, result.activity_id) == ("double", "1")
    assert await client.data_converter.decode(result.payloads) == [42]


async def test_a_large_payload_is_filed_under_its_owner(tmp_path):
    storage = ExternalStorage(drivers=[FolderDriver(tmp_path)], payload_size_threshold=0)
    converter = dataclasses.replace(DataConverter.default, external_storage=storage)
    owner = StorageDriverStoreContext(target=StorageDriverWorkflowInfo(namespace="space", id="task"))
    await internals.storing_for(converter, owner).encode(["large"])
    assert len(list(tmp_path.glob("space/task/*"))) == 1


async def test_a_lazy_client_that_cannot_connect_is_recognised():
    client = await Client.connect(f"127.0.0.1:{free_port()}", lazy=True)
    with pytest.raises(RuntimeError) as raised:
        await client.count_workflows()
    assert internals.is_connect_failure(raised.value)
    assert not internals.is_connect_failure(RuntimeError("something else"))
