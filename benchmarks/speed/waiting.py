"""Tasks that wait: many of them, and after a crash."""

import asyncio
import time
from functools import partial
from typing import Any

from a2a.server.agent_execution import RequestContext
from a2a.server.events import EventQueue
from temporalio.client import WorkflowHandle

from a2a_temporal.bridge.listening import listening
from a2a_temporal.contracts import names
from a2a_temporal.devserver.server import steady_port

from ..rig import Rig
from ..stock import Echo, stock_app
from .load import ROUNDS, Caller, message, p50_ms, repeat, seconds, show, temporal_calls

_AGENTS = "benchmarks.speed.agents"
_IDLE_SECONDS = 20
_PAUSE_SECONDS = 1.1  # A bridge's budget of list calls is whole again after this long.


async def parked(rig: Rig) -> None:
    """10,000 parked approvals"""
    await rig.start_temporal()
    bridge, worker = await asyncio.gather(rig.bridge(_AGENTS), rig.worker(_AGENTS))
    agent = Caller(bridge, "approval")
    ids: list[str] = []

    async def park() -> None:
        ids.append((await agent.send(until="INPUT_REQUIRED"))["id"])

    async def at(count: int) -> dict[str, list[float]]:
        await repeat(park, count - len(ids), 32)
        # Starting a task is quicker than indexing it, so a burst leaves Temporal with a backlog.
        while (await agent.call("ListTasks", status="TASK_STATE_INPUT_REQUIRED", pageSize=1))["totalSize"] < count:
            await asyncio.sleep(1)
        unread = []
        for _ in range(ROUNDS):
            fresh = await rig.bridge(_AGENTS)
            await Caller(fresh, "approval").call("ListTasks", contextId="none")
            unread.append(1000 * await seconds(partial(Caller(fresh, "approval").call, "ListTasks")))
            await fresh.stop()
        lists = [await p50_ms(lambda: agent.call("ListTasks"), 7) for _ in range(ROUNDS)]
        rested = []
        for _ in range(ROUNDS):
            await asyncio.sleep(_PAUSE_SECONDS)
            rested.append(1000 * await seconds(partial(agent.call, "ListTasks")))
        answers = [await p50_ms(lambda: agent.send("yes", taskId=ids.pop(0)), 7) for _ in range(ROUNDS)]
        return {
            "first list page, new bridge": unread,
            "first list page, again at once": lists,
            "first list page, again after a pause": rested,
            "answer to the oldest": answers,
        }

    few, many = await at(1_000), await at(10_000)
    for what in few:
        show(f"ms: {what}, 1,000 parked", few[what])
        show(f"ms: {what}, 10,000 parked", many[what], few[what])
    show("peak MB resident: worker", [worker.megabytes()])
    show("peak MB resident: bridge", [bridge.megabytes()])
    before = await temporal_calls(rig)
    await asyncio.sleep(_IDLE_SECONDS)
    calls = await temporal_calls(rig) - before
    show(f"calls to Temporal in {_IDLE_SECONDS} idle seconds", [calls.total()])
    print(f"    {dict(calls)}")


class _Held(Echo):
    def __init__(self) -> None:
        self.release = asyncio.Event()
        self.tasks = 0

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        updater = await self.begin(context, event_queue)
        self.tasks += 1
        await updater.start_work()
        await self.release.wait()
        await updater.complete()


async def _follows(handle: WorkflowHandle[Any, Any]) -> bool:
    pending = (await handle.describe()).raw_description.pending_activities
    return any(
        each.activity_type.name == names.FOLLOW_ACTIVITY and each.HasField("last_started_time") for each in pending
    )


async def resuming(rig: Rig) -> None:
    """Resuming after kill -9, a second worker being up"""
    client = await rig.start_temporal()
    held, port = _Held(), steady_port()
    url = await rig.stack.enter_async_context(listening(stock_app(held, f"http://127.0.0.1:{port}")[0], port=port))
    arguments = (_AGENTS, "--remote", f"remote={url}")
    bridge, worker = await asyncio.gather(rig.bridge(_AGENTS), rig.worker(*arguments))
    approval, errand = Caller(bridge, "approval"), Caller(bridge, "errand")
    parked_times, delegating_times = [], []
    for number in range(1, ROUNDS + 1):
        held.release.clear()
        waiting = await approval.send(until="INPUT_REQUIRED")
        sent = await errand.call("SendMessage", message=message("hello"), configuration={"returnImmediately": True})
        doomed = worker
        handle = client.get_workflow_handle(sent["task"]["id"])
        while not await _follows(handle):  # The first worker takes the call before there is a second.
            await asyncio.sleep(0.1)
        worker = await rig.worker(*arguments)
        await doomed.stop()
        killed = time.perf_counter()
        held.release.set()
        parked_times.append(await seconds(lambda task_id=waiting["id"]: approval.send("yes", taskId=task_id)))
        await handle.result()
        assert held.tasks == number
        delegating_times.append(time.perf_counter() - killed)
    show("s: a parked task takes its answer", parked_times)
    show("s: a task in mid-delegation completes", delegating_times)
