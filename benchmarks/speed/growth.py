"""Whether cost grows with the work and no faster: each dimension at its usual size, and at ten times that."""

import asyncio
import contextlib
import json
import os
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from a2a.helpers import new_text_part
from a2a.server.agent_execution import RequestContext
from a2a.server.events import EventQueue
from temporalio.client import Client

from a2a_temporal.testing import ScriptedRemote, ScriptedTask
from a2a_temporal.testing.remote_http import Exchange

from ..rig import Rig, Service
from ..stock import Executor
from .load import Caller, Work, message, repeat

_MOST = 12
_SETTINGS = """
secret_key = "only-for-this-benchmark-0123456789-0123456789"
max_blocking_wait = 600
push.allow_hosts = ["127.0.0.1"]
remotes.remote.url = "{remote}"
proxies.proxy.url = "{remote}"
executors.talker.executor = "benchmarks.speed.growth:Talker"
"""


class Talker(Executor):
    """Asks again after every message."""

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        updater = await self.begin(context, event_queue)
        await updater.requires_input(updater.new_agent_message([new_text_part("And then? " * 10)]))


async def _remote_work(task: ScriptedTask) -> str | None:
    """A number asks for that many artifacts. Anything else takes a second."""
    task.status("working")
    if not task.text.isdigit():
        await asyncio.sleep(1)
        return "done"
    while not task._subscribers:  # On a busy machine a short list would be over before its stream opened.
        await asyncio.sleep(0.01)
    for n in range(int(task.text)):
        task.add_artifact(f"row {n}", artifact_id=str(uuid.uuid4()), last_chunk=True)
        if n % 100 == 99:
            await asyncio.sleep(0.05)
    return None


class Meter:
    """Passes connections on to a loopback port, and counts their bytes in both directions."""

    def __init__(self) -> None:
        self.bytes = 0

    async def before(self, port: int, stack: contextlib.AsyncExitStack) -> int:
        """Returns the port to connect to instead."""

        async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

        return await _listen(accept, stack)

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, RuntimeError):
            while not reader.at_eof():
                block = await reader.read(1 << 20)
                self.bytes += len(block)
                writer.write(block)
                await writer.drain()


async def _listen(accept: Callable[..., Awaitable[None]], stack: contextlib.AsyncExitStack) -> int:
    server = await asyncio.start_server(accept, "127.0.0.1", 0)
    stack.callback(server.close)
    return int(server.sockets[0].getsockname()[1])


@dataclass
class Site:
    """A new bridge and worker, and a webhook receiver. `bridge.port` leads through the callers' meter."""

    client: Client
    bridge: Service
    webhook_url: str
    told_of_ending: asyncio.Event

    async def stream(self, agent: str, text: str, *, webhook: bool = False) -> Any:
        """Streams one task to its end, and returns its last status event."""
        self.told_of_ending.clear()
        configuration = {"taskPushNotificationConfig": {"url": self.webhook_url}} if webhook else {}
        params = {"message": message(text), "configuration": configuration}
        request = {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": params}
        async with httpx.AsyncClient(timeout=600, headers={"A2A-Version": "1.0"}) as http:
            response = await http.post(f"{self.bridge.url}/agents/{agent}", json=request)
        last = json.loads(response.text.rpartition("data:")[2])["result"]["statusUpdate"]
        assert last["status"]["state"] == "TASK_STATE_COMPLETED", last["status"]
        if webhook:
            await self.told_of_ending.wait()
        return last


async def _turns(site: Site, size: int) -> Work:
    """executor turns"""
    talker = Caller(site.bridge, "talker")

    async def talk() -> None:
        ids: dict[str, str] = {}
        for _ in range(size):
            # The whole history in each reply would be the caller's own choice, and quadratic in any server.
            sent = message("Go on. " * 15, **ids)
            task = (await talker.call("SendMessage", message=sent, configuration={"historyLength": 0}))["task"]
            assert task["status"]["state"] == "TASK_STATE_INPUT_REQUIRED", task["status"]
            ids = {"taskId": task["id"]}

    return talk


async def _fan_out(site: Site, size: int) -> Work:
    """delegations at once, with a stream and a webhook"""

    async def fan_out() -> None:
        task_id = (await site.stream("fan", str(size), webhook=True))["taskId"]
        events = (await site.client.get_workflow_handle(task_id).fetch_history()).events
        failures = [event.activity_task_started_event_attributes.last_failure for event in events]
        timeouts = sum(failure.HasField("timeout_failure_info") for failure in failures)
        timeouts += sum(event.HasField("workflow_task_timed_out_event_attributes") for event in events)
        if timeouts:
            print(f"  {timeouts} activities or workflow tasks timed out at {size} delegations")

    return fan_out


async def _artifacts(site: Site, size: int) -> Work:
    """small artifacts through a proxy, streamed"""

    async def relay() -> None:
        [extension] = (await site.stream("proxy", str(size)))["metadata"].values()
        assert len(extension["receipt"]["artifacts"]) == size

    return relay


async def _earlier(site: Site, size: int) -> Work:
    """earlier_tasks, all of a context"""
    recall = Caller(site.bridge, "recall")
    context_id = str(uuid.uuid4())
    await repeat(lambda: recall.send("0", contextId=context_id), size, 1)

    async def read() -> None:
        task = await recall.send(str(size), contextId=context_id)
        assert task["artifacts"][0]["parts"][0]["text"] == str(size)

    return read


Dimension = Callable[[Site, int], Awaitable[Work]]
"""Prepares the work of one size, which is then measured."""

_DIMENSIONS: dict[str, tuple[Dimension, int]] = {
    "turns": (_turns, 30),
    "fan-out": (_fan_out, 20),
    "artifacts": (_artifacts, 1_000),
    "earlier": (_earlier, 10),
}


async def growth(rig: Rig) -> None:
    """Cost at the usual size and at ten times that. DIMENSIONS=turns,fan-out,artifacts,earlier chooses rows."""
    client = await rig.start_temporal()
    over = []
    for name in os.environ.get("DIMENSIONS", ",".join(_DIMENSIONS)).split(","):
        dimension, size = _DIMENSIONS[name]
        usual = await _measure(rig, client, dimension, size)
        tenfold = await _measure(rig, client, dimension, size * 10)
        print(f"  {dimension.__doc__:<52}{size:>10,}{size * 10:>10,}     ratio")
        for what in usual:
            ratio = tenfold[what] / usual[what]
            print(f"    {what:<50}{usual[what]:10.2f}{tenfold[what]:10.2f}{ratio:10.1f}", flush=True)
            if ratio > _MOST:
                over.append(f"{name}: {what}")
    if over:
        raise SystemExit(f"More than {_MOST} times the cost: {'; '.join(over)}")


async def _measure(rig: Rig, client: Client, dimension: Dimension, size: int) -> dict[str, float]:
    """On new processes and a new queue, since memory is a peak."""
    callers, behind = Meter(), Meter()
    told_of_ending = asyncio.Event()

    async def receive(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
            while True:
                exchange = await Exchange.read(reader, writer)
                await exchange.respond(200, {})
                if exchange.body.get("statusUpdate", {}).get("status", {}).get("state") == "TASK_STATE_COMPLETED":
                    told_of_ending.set()

    async with contextlib.AsyncExitStack() as stack:
        remote = await stack.enter_async_context(ScriptedRemote(_remote_work))
        remote_url = f"http://127.0.0.1:{await behind.before(_port_of(remote.url), stack)}"
        remote.card["supportedInterfaces"][0]["url"] = remote_url
        rig.env["TEMPORAL_ADDRESS"] = f"127.0.0.1:{await behind.before(_port_of(rig.temporal.address), stack)}"
        settings = rig.folder / "growth.toml"
        settings.write_text(f'task_queue = "{uuid.uuid4()}"' + _SETTINGS.format(remote=remote_url))
        arguments = ("benchmarks.speed.growing", "--config", settings)
        services = bridge, _ = await asyncio.gather(rig.bridge(*arguments), rig.worker(*arguments))
        for service in services:
            stack.push_async_callback(service.stop)
        bridge.port = await callers.before(bridge.port, stack)
        webhook_url = f"http://127.0.0.1:{await callers.before(await _listen(receive, stack), stack)}"
        site = Site(client, bridge, webhook_url, told_of_ending)
        idle = sum(service.megabytes() for service in services)
        warm_up = await dimension(site, 2)
        await warm_up()
        work = await dimension(site, size)

        def totals() -> dict[str, float]:
            return {
                "seconds": time.perf_counter(),
                "processor seconds of bridge and worker": sum(map(_processor_seconds, services)),
                "MB with callers and webhooks": callers.bytes / 1e6,
                "MB with Temporal and remotes": behind.bytes / 1e6,
            }

        before = totals()
        await work()
        costs = {what: total - before[what] for what, total in totals().items()}
        return costs | {"MB of peak memory above idle": sum(service.megabytes() for service in services) - idle}


def _port_of(address: str) -> int:
    return int(address.rpartition(":")[2])


def _processor_seconds(service: Service) -> float:
    """On Linux."""
    assert service._process
    user, system = Path(f"/proc/{service._process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
