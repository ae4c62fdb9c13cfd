"""Workers that die or stop in mid-call."""

import asyncio
from pathlib import Path

from temporalio.worker import Replayer, Worker

from a2a_temporal import A2APlugin, Settings

from ..support.rpc import data, eventually, extension, text
from .agents import Caller, Fan, Job
from .conftest import Gated, shows


async def test_a_missed_heartbeat_means_a_dead_worker_and_makes_no_second_remote_task(
    scripted, desk, serve, rpc, processes
):
    """Both have to outlast the heartbeat timeout, so they share the wait."""
    await asyncio.gather(a_killed_worker(scripted, serve, rpc, processes), a_slow_remote(scripted, desk))


async def a_killed_worker(scripted, serve, rpc, processes):
    script = Gated()
    remotes = {
        "followed": await scripted(script),
        "listing": await scripted(script),
        "deduplicating": await scripted(script, lists=False, dedupes=True),
        "idempotent": await scripted(script, lists=False),
        "neither": await scripted(script, lists=False),
    }
    proxied = await scripted(script)
    for name in remotes.keys() - {"followed"}:
        remotes[name].fault("send", hold=asyncio.Event())
    worker = await processes.worker(
        Path(__file__).with_name("agents.py"),
        f"--proxy=clerk={proxied.url}",
        *(f"--remote={name}={each.url}" for name, each in remotes.items()),
    )
    served = await serve(
        Caller,
        task_queue=processes.task_queue,
        remotes={name: each.url for name, each in remotes.items()},
        settings=Settings(proxies={"clerk": {"url": proxied.url}}),
        start_worker=False,
    )
    client, clerk = rpc(served.url_of("caller")), rpc(served.url_of("clerk"))
    # With one attempt, a call would escalate if the worker's death counted as the remote's failure.
    jobs = {name: Job(remote=name, options={"max_attempts": 1, "idempotent": name == "idempotent"}) for name in remotes}
    tasks = {name: await client.send(job.model_dump(), wait=False) for name, job in jobs.items()}
    fronted = await clerk.send("go", wait=False)
    await eventually(lambda: all(each.tasks for each in remotes.values()))
    await eventually(lambda: remotes["followed"].received("subscribe") and proxied.received("subscribe"))

    await worker.kill()
    script.gate.set()
    async with served.worker():
        for name in remotes.keys() - {"neither"}:
            assert data(await client.until(tasks[name], "completed")) == {"result": "42"}
        assert text(await clerk.until(fronted, "completed")) == "42"
        in_doubt = await client.until(tasks["neither"], "input-required")
    assert "may have arrived" in extension(in_doubt)["escalation"]["lastError"]
    assert [len(each.tasks) for each in (*remotes.values(), proxied)] == [1, 1, 1, 2, 1, 1]
    assert [len(each.received("send")) for each in (*remotes.values(), proxied)] == [1, 1, 2, 2, 1, 1]


async def a_slow_remote(scripted, desk):
    async def slow(task):
        await asyncio.sleep(11)
        return "42"

    remote = await scripted(slow, blocks=True, lists=False)
    mute = await scripted(Gated())
    mute.fault("subscribe", hold=asyncio.Event())
    caller = await desk(remote, mute=mute)
    calls = asyncio.gather(caller.call(), caller.call("mute"))
    await eventually(lambda: mute.received("subscribe"))
    mute.tasks[0].status("completed", "42")
    assert await calls == [{"result": "42"}] * 2
    assert [each.operation for each in remote.ledger] == ["card", "send"]
    assert len(mute.received("send")) == 1


async def test_a_worker_that_shuts_down_finishes_its_send_and_cancels_nothing(scripted, serve, rpc):
    script = Gated()
    remote = await scripted(script, lists=False)
    served = await serve(Caller, remotes={"remote": remote.url}, start_worker=False)
    client = rpc(served.url)
    async with served.worker():
        followed = await client.until(await client.send(Job().model_dump(), wait=False), shows(state="working"))
        remote.fault("send", hold=1)
        sending = await client.send(Job().model_dump(), wait=False)
        await eventually(lambda: len(remote.tasks) == 2)
    script.gate.set()
    async with served.worker():
        for task in (followed, sending):
            assert data(await client.until(task, "completed")) == {"result": "42"}
    assert len(remote.received("send")) == 2
    assert not remote.received("cancel")


async def test_evictions_cancel_nothing_and_the_history_replays(scripted, serve, rpc):
    async def busy(task):
        task.add_artifact("<", append=True)
        await asyncio.sleep(0.3)
        answer = await task.ask("Well?")
        task.add_artifact(answer["parts"][0]["text"], append=True)

    remote = await scripted(busy)
    remote.fault("send", status=503)
    served = await serve(Fan, remotes={"remote": remote.url}, start_worker=False)
    client = rpc(served.url)
    async with Worker(served.client, task_queue=served.task_queue, workflows=[Fan], max_cached_workflows=0):
        task = await client.send("a b")
        for _ in range(2):
            task = await client.answer(task, "x")
    assert text(task).endswith("<x <x")
    assert not remote.received("cancel")
    history = await served.client.get_workflow_handle(task["id"]).fetch_history()
    await Replayer(workflows=[Fan], plugins=[A2APlugin()]).replay_workflow(history)
