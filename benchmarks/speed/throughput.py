"""Whole tasks, against bare workflows and against the stock SDK."""

import asyncio
import os
import uuid
from itertools import pairwise

from temporalio.client import Client

from ..rig import Rig, Service
from .load import Caller, Work, p50_ms, per_second, processor_ms, repeat, show, side_by_side, temporal_calls

_ECHO = "benchmarks.stock:Echo"


def _bare(client: Client, workflow: str) -> Work:
    return lambda: client.execute_workflow(workflow, "hello", id=str(uuid.uuid4()), task_queue="bare")


async def _quick_bridge(rig: Rig, target: str) -> Service:
    settings = rig.folder / "quick.toml"
    settings.write_text("quick_starts = true\n")
    return await rig.bridge(target, "--config", settings)


async def _show_load(rig: Rig, client: Client, who: str, agent: Caller) -> None:
    totals = [(await temporal_calls(rig)).total()]
    for _ in range(3):
        await repeat(agent.send, 20, 1)
        totals.append((await temporal_calls(rig)).total())
    # The least, because once a minute every idle worker renews its polls.
    calls = min(after - before for before, after in pairwise(totals))
    events = (await client.get_workflow_handle((await agent.send())["id"]).fetch_history()).events
    workflow_tasks = sum(each.HasField("workflow_task_completed_event_attributes") for each in events)
    show(f"history events a task: {who}", [len(events)])
    show(f"workflow tasks a task: {who}", [workflow_tasks])
    show(f"calls to Temporal a task, with polls: {who}", [calls / 20])


async def _show_processor_time(who: str, work: Work, **pids: int) -> None:
    before = {name: processor_ms(pid) for name, pid in pids.items()}
    await repeat(work, 64, 32)
    await asyncio.sleep(1)  # Temporal indexes a task after it has replied.
    for name, pid in pids.items():
        show(f"processor ms a task: {who}, {name}", [(processor_ms(pid) - before[name]) / 64])


async def echo(rig: Rig) -> None:
    """Blocking echo tasks through the bridge"""
    client = await rig.start_temporal()
    bridge, quick_bridge, worker, bare_worker, together = await asyncio.gather(
        rig.bridge("benchmarks.speed.echo"),
        _quick_bridge(rig, "benchmarks.speed.echo"),
        rig.worker("benchmarks.speed.echo"),
        rig.service("benchmarks.speed.bare_worker", "", ready="Polling"),
        rig.service("benchmarks.speed.one_process", ready="Listening on ", listens=True),
    )
    ours, quick = Caller(bridge), Caller(quick_bridge)
    main = {"bare": _bare(client, "Nothing"), "ours": ours.send, "quick": quick.send}
    main["together"] = Caller(together).send
    stock = {store: Caller(await rig.stock(_ECHO, store)).send for store in ("replicas", "sqlite", "memory")}

    times = await side_by_side(lambda work: p50_ms(work, 30), **main)
    show("p50 ms, one caller: bare no-op workflow", times["bare"])
    show("p50 ms, one caller: a2a-temporal", times["ours"], times["bare"])
    show("p50 ms, one caller: quick starts", times["quick"], times["bare"])
    show("p50 ms, one caller: quick starts, in one process", times["together"], times["bare"])
    rates = await side_by_side(lambda work: per_second(work, 160), **main, **stock)
    show("tasks a second, 32 callers: bare no-op workflow", rates["bare"])
    show("tasks a second, 32 callers: a2a-temporal", rates["ours"], rates["bare"])
    show("tasks a second, 32 callers: quick starts", rates["quick"], rates["bare"])
    show("tasks a second, 32 callers: quick starts, in one process", rates["together"], rates["bare"])
    for store in stock:
        show(f"tasks a second, 32 callers: stock SDK, {store}", rates[store], rates["bare"])
    show("against the stock replicas: a2a-temporal", rates["ours"], rates["replicas"])
    show("against the stock replicas: quick starts", rates["quick"], rates["replicas"])
    show("against the stock replicas: quick starts, in one process", rates["together"], rates["replicas"])

    temporal = rig.temporal.pid
    await _show_processor_time("bare", main["bare"], Temporal=temporal, worker=bare_worker.pid, client=os.getpid())
    for who, caller, service in (("a2a-temporal", ours, bridge), ("quick starts", quick, quick_bridge)):
        await _show_processor_time(who, caller.send, Temporal=temporal, worker=worker.pid, bridge=service.pid)
        await _show_load(rig, client, who, caller)


async def delegation(rig: Rig) -> None:
    """Tasks that call a stock remote agent"""
    client = await rig.start_temporal()
    remote = await rig.stock(_ECHO, "memory")
    bridge, quick_bridge, *_ = await asyncio.gather(
        rig.bridge("benchmarks.speed.agents"),
        _quick_bridge(rig, "benchmarks.speed.agents"),
        rig.worker("benchmarks.speed.agents", "--remote", f"remote={remote.url}"),
        rig.service("benchmarks.speed.bare_worker", remote.url, ready="Polling"),
    )
    ours, quick = Caller(bridge, "errand"), Caller(quick_bridge, "errand")
    contenders = {"bare": _bare(client, "OneCall"), "ours": ours.send, "quick": quick.send}
    rates = await side_by_side(lambda work: per_second(work, 96), **contenders)
    show("tasks a second, 32 callers: bare workflow, one activity", rates["bare"])
    show("tasks a second, 32 callers: a2a-temporal", rates["ours"], rates["bare"])
    show("tasks a second, 32 callers: quick starts", rates["quick"], rates["bare"])
    await _show_load(rig, client, "a2a-temporal", ours)
