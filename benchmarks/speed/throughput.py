"""Whole tasks, against bare workflows and against the stock SDK."""

import asyncio
import uuid

from temporalio.client import Client

from ..rig import Rig
from .load import Caller, Work, p50_ms, per_second, repeat, show, side_by_side, temporal_calls

_ECHO = "benchmarks.stock:Echo"


def _bare(client: Client, workflow: str) -> Work:
    return lambda: client.execute_workflow(workflow, "hello", id=str(uuid.uuid4()), task_queue="bare")


async def _show_load(rig: Rig, client: Client, agent: Caller) -> None:
    before = await temporal_calls(rig)
    await repeat(agent.send, 50, 1)
    calls = await temporal_calls(rig) - before
    events = (await client.get_workflow_handle((await agent.send())["id"]).fetch_history()).events
    show("history events a task", [len(events)])
    show("workflow tasks a task", [sum(each.HasField("workflow_task_completed_event_attributes") for each in events)])
    show("calls to Temporal a task, workers' polls included", [calls.total() / 50])


async def echo(rig: Rig) -> None:
    """Blocking echo tasks through the bridge"""
    client = await rig.start_temporal()
    bridge, *_ = await asyncio.gather(
        rig.bridge("benchmarks.speed.echo"),
        rig.worker("benchmarks.speed.echo"),
        rig.service("benchmarks.speed.bare_worker", "", ready="Polling"),
    )
    ours = Caller(bridge)
    pair = {"bare": _bare(client, "Nothing"), "ours": ours.send}
    stock = {store: Caller(await rig.stock(_ECHO, store)).send for store in ("replicas", "sqlite", "memory")}

    times = await side_by_side(lambda work: p50_ms(work, 100), **pair)
    show("p50 ms, one caller: bare no-op workflow", times["bare"])
    show("p50 ms, one caller: a2a-temporal", times["ours"], times["bare"])
    rates = await side_by_side(lambda work: per_second(work, 480), **pair, **stock)
    show("tasks a second, 32 callers: bare no-op workflow", rates["bare"])
    show("tasks a second, 32 callers: a2a-temporal", rates["ours"], rates["bare"])
    for store in stock:
        show(f"tasks a second, 32 callers: stock SDK, {store}", rates[store], rates["bare"])
    await _show_load(rig, client, ours)


async def delegation(rig: Rig) -> None:
    """Tasks that call a stock remote agent"""
    client = await rig.start_temporal()
    remote = await rig.stock(_ECHO, "memory")
    bridge, *_ = await asyncio.gather(
        rig.bridge("benchmarks.speed.agents"),
        rig.worker("benchmarks.speed.agents", "--remote", f"remote={remote.url}"),
        rig.service("benchmarks.speed.bare_worker", remote.url, ready="Polling"),
    )
    ours = Caller(bridge, "errand")
    rates = await side_by_side(lambda work: per_second(work, 192), bare=_bare(client, "OneCall"), ours=ours.send)
    show("tasks a second, 32 callers: bare workflow, one activity", rates["bare"])
    show("tasks a second, 32 callers: a2a-temporal", rates["ours"], rates["bare"])
    await _show_load(rig, client, ours)
