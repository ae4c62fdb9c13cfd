"""Tasks that one release parked finish under the other: the release of format 1, from git, and this code."""

import asyncio
import json
import re
import shutil

import pytest
from starlette.responses import Response
from temporalio.client import Client

from a2a_temporal import Settings
from a2a_temporal.bridge.listening import listening
from a2a_temporal.testing import ScriptedRemote

from ..compatibility.agents import Everything, narrate
from ..compatibility.approvals import Purchases
from ..support.paths import ROOT
from ..support.releases import first_release
from ..support.rpc import eventually, extension, refusal, state, text


@pytest.fixture
def released(tmp_path):
    return first_release(tmp_path / "released")


@pytest.mark.needs("git")
async def test_a_bridge_of_the_first_release_neither_shows_an_approval_nor_passes_on_a_vote(
    processes, serve, rpc, released, tmp_path
):
    served = await serve(Purchases, task_queue=processes.task_queue)
    client = rpc(served.url)
    task = await client.send("buy")
    stand_in = (ROOT / "tests/compatibility/agents.py").read_text().replace('name="everything"', 'name="purchases"')
    (tmp_path / "agents.py").write_text(stand_in)
    processes.env["PYTHONPATH"] = str(released)
    older = rpc((await processes.bridge("agents.py")).url)
    for call in (older.get(task), older.answer(task, "yes")):
        assert (await refusal(call)).code != -32001, "it must have found the task"
    assert await client.get(task) == task


@pytest.mark.needs("git")
async def test_a_quick_start_waits_out_a_worker_of_the_first_release(processes, serve, rpc, released, tmp_path):
    options = {"activities": [narrate], "settings": Settings(quick_starts=True), "task_queue": processes.task_queue}
    served = await serve(Everything, start_worker=False, **options)
    shutil.copy(ROOT / "tests/compatibility/agents.py", tmp_path)
    processes.env["PYTHONPATH"] = str(released)
    older = await processes.worker("agents.py")
    client = rpc(served.url)
    task = await client.send("ask")
    assert (state(task), extension(task)["stalled"]) == ("submitted", True)
    await older.kill()
    async with served.worker():
        await client.until(task, "input-required")
        assert state(await client.cancel(task)) == "canceled"


@pytest.mark.needs("git")
@pytest.mark.parametrize("direction", ["upgrade", "rollback"])
async def test_parked_tasks_finish_under_the_other_release(
    processes, temporal, stack, rpc, released, tmp_path, direction
):
    let_go, posts = asyncio.Event(), []

    async def partner(task):
        if task.text == "slow":
            task.status("working")
            await let_go.wait()
        if task.text == "curious":
            await task.ask("Which one?")
        return "done"

    async def webhook(scope, receive, send):
        posts.append(json.loads((await receive())["body"]))
        await Response()(scope, receive, send)

    remote = await stack.enter_async_context(ScriptedRemote(partner))
    push = {"taskPushNotificationConfig": {"url": await stack.enter_async_context(listening(webhook)), "token": "t"}}
    settings = (ROOT / "tests/compatibility/settings.toml").read_text().replace("http://127.0.0.1:29101", remote.url)
    (tmp_path / "settings.toml").write_text(re.sub(r"\[executors.*\n.*", "", settings))  # It imports these tests.
    shutil.copy(ROOT / "tests/compatibility/agents.py", tmp_path)

    async def deploy(source):
        processes.env["PYTHONPATH"] = str(source)
        arguments = ("agents.py", "--config", "settings.toml")
        return await asyncio.gather(processes.worker(*arguments), processes.bridge(*arguments))

    def clients(bridge):
        callers = [("everything", "shop"), ("everything", "approver"), ("everything", "ops"), ("front", "shop")]
        return [rpc(f"{bridge.url}/agents/{agent}", f"{name}-key") for agent, name in callers]

    before, after = (released, ROOT) if direction == "upgrade" else (ROOT, released)
    worker, bridge = await deploy(before)
    shop, approver, ops, front = clients(bridge)
    approval = await shop.send("ask", configuration=push, metadata={"deadline": "2199-01-01T00:00:00Z"})
    recalling = await shop.send("recall")
    await shop.send("ask", contextId=recalling["contextId"])
    continued = await shop.send("continue")
    relayed = await shop.send("call curious")
    proxied = await front.send("curious")
    delegating = await shop.send("call slow", wait=False)
    await shop.until(delegating, lambda now: extension(now).get("delegations", [{}])[0].get("taskId"))
    remote.fault("send", status=503)
    escalated = await shop.send("call quick")
    assert {state(task) for task in (approval, continued, relayed, proxied, escalated)} == {"input-required"}
    handle = (await Client.connect(temporal)).get_workflow_handle(approval["id"])
    if direction == "upgrade":  # That release refused an unknown field, and a replay must not take the answer.
        await handle.signal("a2a.input", {"text": "no", "colour": "blue"})
        await shop.until(approval, lambda now: extension(now)["sequence"] > extension(approval)["sequence"])
    memo = await (await handle.describe()).memo_value("a2a")
    assert ("format" in memo) == (direction == "rollback"), "the wrong release is running"
    await worker.kill()
    await bridge.kill()

    _, bridge = await deploy(after)
    shop, approver, ops, front = clients(bridge)
    let_go.set()
    assert text(await approver.answer(approval, "yes")) == "paidapprover"
    assert text(await approver.answer(continued, "yes")) == "x" * 30_000 + "paidapprover"
    assert text(await shop.answer(relayed, "that one")).endswith("done")
    assert text(await front.answer(proxied, "that one")) == "done"
    assert text(await ops.answer(escalated, "retry")).endswith("done")
    assert text(await shop.until(delegating, "completed")).endswith("done")
    assert len(remote.tasks) == 4
    assert text(await shop.send("recall", contextId=recalling["contextId"])) == "2"
    await eventually(
        lambda: any(state(post["statusUpdate"]) == "completed" for post in posts if "statusUpdate" in post)
    )
