"""Records a task of every kind as this version stores it: `python -m tests.compatibility.record NAME`.

Run it when a change adds a stored shape. What is already recorded stays as it is.
"""

import asyncio
import contextlib
import json
import os
import shutil
import sys
from pathlib import Path

from starlette.responses import Response

from a2a_temporal import Settings
from a2a_temporal.bridge.listening import listening
from a2a_temporal.example.fraud import FraudCheck
from a2a_temporal.testing import ScriptedRemote, TemporalServer, serve

from ..support.rpc import Rpc, eventually, extension
from .agents import Everything, Plain, narrate

HERE = Path(__file__).parent


def executor():
    return FraudCheck(lambda: asyncio.sleep(0))


async def partner(task):
    task.add_artifact("so far ")
    if task.text == "slow":
        task.status("working")
        await asyncio.Event().wait()
    if task.text == "curious":
        await task.ask("Which one?")
    return "done"


async def make_tasks(served, remote, hook):
    """By name: the agent and the task."""
    shop, approver = (Rpc(served.url_of("everything"), key) for key in ("shop-key", "approver-key"))
    front, plain, fraud = (Rpc(served.url_of(name), "shop-key") for name in ("front", "plain", "fraud"))
    push = {"taskPushNotificationConfig": {"url": hook, "token": "webhook-token"}}

    async def delegating():
        task = await shop.send("call slow", wait=False)
        return await shop.until(task, lambda now: now.get("artifacts") and extension(now)["delegations"][0]["taskId"])

    tasks = {
        "parked": await shop.send("ask", configuration=push, metadata={"deadline": "2199-01-01T00:00:00Z"}),
        "approved": await approver.answer(await shop.send("ask", configuration=push), "yes"),
        "rejected": await shop.send("nonsense"),
        "delegating": await delegating(),
        "delegated": await shop.answer(await shop.send("call curious", contextId="c"), "that one"),
        "recalling": await shop.send("recall", contextId="c"),
        "canceled": await shop.cancel(await delegating()),
        "terminated": await shop.send("ask"),
        "continued": await shop.send("continue"),
    }
    await served.client.get_workflow_handle(tasks["terminated"]["id"]).terminate()
    remote.fault("send", status=503)
    tasks["escalated"] = await shop.send("call quick")
    return {name: ("everything", task) for name, task in tasks.items()} | {
        "proxied": ("front", await front.send("quick")),
        "proxied-parked": ("front", await front.send("curious")),
        "adopted-workflow": ("plain", await plain.send("hello")),
        "adopted-executor": ("fraud", await fraud.send({"amount": 5})),
    }


def without_the_machine(value):
    """Stack traces and identities name the machine that recorded them, and play no part in a replay."""
    if isinstance(value, dict):
        local = ("stackTrace", "identity", "stickyTaskQueue", "workerInstanceKey")
        return {key: without_the_machine(each) for key, each in value.items() if key not in local}
    return [without_the_machine(each) for each in value] if isinstance(value, list) else value


async def record():
    async with contextlib.AsyncExitStack() as stack:
        server = await stack.enter_async_context(TemporalServer())
        remote = await stack.enter_async_context(ScriptedRemote(partner, port=29101))
        hook = await stack.enter_async_context(listening(Response()))
        options = {"workflows": [Plain], "activities": [narrate], "settings": Settings.load("settings.toml")}
        served = await stack.enter_async_context(serve(server.address, Everything, task_queue="recorded", **options))
        tasks = await make_tasks(served, remote, hook)

        async def snapshot():
            runs = [run async for run in served.client.list_workflows()]
            handles = [served.client.get_workflow_handle(run.id, run_id=run.run_id) for run in reversed(runs)]
            return [[each.id, (await each.fetch_history()).to_json_dict()] for each in handles]

        async def settled():
            before = await snapshot()
            await asyncio.sleep(2)
            return before == await snapshot() and before

        Path("histories.json").write_text(json.dumps(without_the_machine(await eventually(settled))) + "\n")
        views = {name: await Rpc(served.url_of(agent), "ops-key").get(task) for name, (agent, task) in tasks.items()}
        Path("tasks.json").write_text(json.dumps(views) + "\n")
        export = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "a2a_temporal", "export", views["approved"]["id"], "export"),
            *("--url", served.url, "--key", "ops-key"),
        )
        assert await export.wait() == 0


if __name__ == "__main__":
    folder = HERE / "recorded" / sys.argv[1]
    folder.mkdir(parents=True)
    shutil.copy(HERE / "settings.toml", folder)
    os.chdir(folder)
    asyncio.run(record())
