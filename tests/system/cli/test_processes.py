"""`worker` and `bridge` as real processes."""

import asyncio
import base64
import hashlib
import os
import random
import signal

import httpx
from temporalio.api.enums.v1 import EventType, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client

from a2a_temporal.testing import TemporalServer
from tests.support.paths import ROOT
from tests.support.rpc import eventually, refusal, state, text

AGENTS = ROOT / "tests/support/agents/processes.py"


async def test_the_teams_codec_and_the_blob_store_carry_a_large_file(processes, rpc, temporal, tmp_path):
    settings = tmp_path / "settings.toml"
    settings.write_text('data_converter = "tests.support.agents.processes:converter"\nblob_store.folder = "blobs"')
    arguments = (AGENTS, "--config", settings)
    _, bridge = await asyncio.gather(processes.worker(*arguments), processes.bridge(*arguments))
    client = rpc(f"{bridge.url}/agents/intake")
    content = random.Random(0).randbytes(3_000_000)
    encoded = base64.b64encode(content)

    task = await client.send([{"raw": encoded.decode()}])
    task = await client.answer(await client.until(task, "input-required"), "confidential")

    task = await client.until(task, "completed")
    assert text(task) == f"seen confidential {hashlib.sha256(content).hexdigest()}"
    history = await (await Client.connect(temporal)).get_workflow_handle(task["id"]).fetch_history()
    stored = b"".join(event.SerializeToString() for event in history.events)
    assert len(stored) < 100_000
    assert b"confidential" not in stored
    blobs = b"".join(path.read_bytes() for path in (tmp_path / "blobs" / "default" / task["id"]).iterdir())
    assert encoded[:60][::-1] in blobs
    assert encoded[:60] not in blobs


async def test_processes_started_before_temporal_wait_for_it_and_drain_on_sigterm(processes, rpc, stack, tmp_path):
    server = TemporalServer()
    processes.env["TEMPORAL_ADDRESS"] = server.address
    worker, bridge = await asyncio.gather(processes.start("worker", AGENTS), processes.bridge(AGENTS))
    client = rpc(f"{bridge.url}/agents/slow")
    await worker.says(f"Temporal at {server.address} cannot be reached")
    assert (await refusal(client.send(str(tmp_path)))).status == 503
    assert (await client.http.get(f"{bridge.url}/healthz")).status_code == 200

    await stack.enter_async_context(server)
    await worker.says(f"Polling {processes.task_queue}\n")

    async def ready():
        return (await client.http.get(f"{bridge.url}/readyz")).status_code == httpx.codes.OK

    await eventually(ready)
    sending = asyncio.create_task(client.send(str(tmp_path)))
    await eventually((tmp_path / "begun").exists)

    assert await bridge.stop() == 0
    task = await sending
    assert state(task) in ("submitted", "working")

    stopping = asyncio.create_task(worker.stop())
    await worker.says("Draining")
    (tmp_path / "released").touch()
    assert await stopping == 0
    history = await (await Client.connect(server.address)).get_workflow_handle(task["id"]).fetch_history()
    assert EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED in [event.event_type for event in history.events]
    assert (tmp_path / "begun").read_text() == "begun\n"


async def test_a_worker_with_no_target_stays_off_the_teams_queue(processes, temporal):
    processes.env["A2A_TEMPORAL_WORKFLOWS"] = '{"old": {"type": "Old", "task_queue": "theirs"}}'
    worker = await processes.worker()
    assert f"Polling {processes.task_queue}.a2a" in worker.output
    client = await Client.connect(temporal)

    async def pollers(queue, kind=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW):
        request = DescribeTaskQueueRequest(namespace="default", task_queue=TaskQueue(name=queue), task_queue_type=kind)
        return list((await client.workflow_service.describe_task_queue(request)).pollers)

    await eventually(lambda: pollers(f"{processes.task_queue}.a2a"))
    assert await pollers(processes.task_queue) == []
    assert await pollers(processes.task_queue, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY) == []
    assert await worker.stop() == 0


async def test_an_embedded_server_that_dies_is_reported_and_one_that_is_stopped_is_not(caplog):
    async with TemporalServer() as server:
        await server.stop()
        await server.start()
        assert "exited" not in caplog.text
        os.kill(server.pid, signal.SIGKILL)
        await eventually(lambda: f"server on {server.address} exited with status -9" in caplog.text)
