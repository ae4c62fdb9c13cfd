import asyncio
import importlib
import re

from temporalio.client import Client
from temporalio.worker import Worker

from tests.support.nexus import endpoint, other_namespace
from tests.support.paths import ROOT
from tests.support.rpc import eventually, said

PEOPLE = '[callers.dana]\napi_key = "dana-key"\nroles = ["managers"]\n'
IMPORTS = "from temporalio import workflow\nfrom a2a_temporal import Rejected, agent, current_task\n"


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


async def test_the_manuals_call_from_another_namespace_waits_for_an_approval_through_a_kill_and_gives_one_result(
    processes, temporal, stack, rpc, tmp_path, monkeypatch
):
    (tmp_path / "refunds.py").write_text(IMPORTS + example("index.md", "python"))
    (tmp_path / "returns.py").write_text(example("nexus.md", "python"))
    (tmp_path / "settings.toml").write_text(example("nexus.md", "toml") + PEOPLE)
    monkeypatch.syspath_prepend(tmp_path)
    handle_return = importlib.import_module("returns").HandleReturn
    served = ("refunds.py", "--config", "settings.toml")
    worker, bridge = await asyncio.gather(processes.worker(*served), processes.bridge(*served))
    shop = await other_namespace(temporal)
    await endpoint(stack, shop, "agents", processes.task_queue)
    await stack.enter_async_context(Worker(shop, task_queue="returns", workflows=[handle_return]))
    dana = rpc(bridge.url, "dana-key")

    async def call(order):
        return await shop.start_workflow(handle_return.run, order, id=order, task_queue="returns")

    async def question():
        return (await dana.call("ListTasks", waitingForMe=True))["tasks"]

    approved = await call("order 1")
    [task] = await eventually(question)
    assert said(task) == "Refund order 1?"
    assert "Refund order 1?" in (await dana.http.get(f"{bridge.url}/console/tasks/{task['id']}")).text
    await worker.kill()
    declined = await call("order 2")  # With no worker, Temporal retries this start.
    await processes.worker(*served)
    await dana.answer(task, "yes")
    assert await approved.result() == "Refunded order 1"

    [second] = await eventually(question)
    await dana.answer(second, "no")
    assert await declined.result() == "No refund: Declined by dana"

    events = (await approved.fetch_history()).events
    assert sum(event.HasField("nexus_operation_completed_event_attributes") for event in events) == 1
    agents = await Client.connect(temporal)

    async def closed_runs():
        runs = [run async for run in agents.list_workflows(f"TaskQueue = '{processes.task_queue}'")]
        return len(runs) > 1 and all(run.close_time for run in runs) and runs

    assert sorted(run.id for run in await eventually(closed_runs)) == sorted([task["id"], second["id"]])
