import uuid

import pytest
from temporalio.client import Client

from a2a_temporal.settings import Settings
from a2a_temporal.testing import ReplayError, check_replay
from tests.support.agents.api import Deployed, Memory, Reordered, Reworded
from tests.support.agents.existing import Echo
from tests.support.agents.scripted import Scripted
from tests.support.rpc import eventually, state


async def listed(served, count, kind):
    async def probe():
        query = f"TaskQueue STARTS_WITH '{served.task_queue}' AND ExecutionStatus = '{kind}'"
        return (await served.client.count_workflows(query)).count == count

    await eventually(probe)


async def test_the_replay_check_passes_safe_changes_and_names_the_runs_that_others_would_stall(serve, rpc):
    served = await serve(Deployed)
    agent = rpc(served.url_of("deployed"))
    task = await agent.send(str(uuid.uuid4()))
    await listed(served, 3, "Running")  # The task, its claim and the lock.

    def check(workflow):
        return check_replay(served.client, workflows=[workflow], task_queue=served.task_queue)

    assert await check(Reworded) == 3
    for broken, cause in [(Reordered, "Nondeterminism"), (Memory, "not registered")]:
        with pytest.raises(ReplayError, match="1 of 3 runs") as raised:
            await check(broken)
        assert list(raised.value.failures) == [task["id"]]
        assert f"{task['id']}: Deployed" in str(raised.value) and cause in str(raised.value)
    assert state(await agent.answer(task, "yes")) == "completed"


async def test_the_replay_check_covers_adopted_agents_and_closed_runs(serve, rpc):
    queue = f"test-{uuid.uuid4().hex[:12]}"
    settings = Settings(
        executors={"pizza": {"executor": "examples.executor.pizza:PizzaExecutor"}},
        workflows={"echo": {"type": "Echo", "task_queue": queue}},
    )
    served = await serve(settings=settings, workflows=[Echo], task_queue=queue)
    pizza = rpc(served.url_of("pizza"))
    await pizza.answer(await pizza.send("olive"), "small")
    await pizza.cancel(await pizza.send("ham"))
    await rpc(served.url_of("echo")).send("hello")
    await listed(served, 3, "Completed")
    await listed(served, 1, "Canceled")

    assert await check_replay(served.client, workflows=[Echo], task_queue=queue, query="") == 4


async def test_the_replay_check_reads_blobs_and_writes_none(serve, rpc, tmp_path):
    served = await serve(Scripted, settings=Settings(blob_store={"folder": tmp_path, "threshold": 10_000}))
    await rpc(served.url).send({"steps": [["large", 1, 2_500_000], ["ask", "Well?"]]})
    await listed(served, 1, "Running")

    def blobs():
        return {path: path.stat().st_ino for path in tmp_path.rglob("*") if path.is_file()}

    before = blobs()
    assert await check_replay(served.client, workflows=[Scripted], task_queue=served.task_queue) == 1
    assert before and blobs() == before


@pytest.mark.parametrize("run", ["first", "second"])
async def test_a_lock_that_one_test_leaves_held_does_not_block_the_next(a2a_serve, rpc, run):
    served = await a2a_serve(Deployed)
    assert state(await rpc(served.url_of("deployed")).send("left held")) == "input-required"
    await listed(served, 3, "Running")


async def test_the_replay_check_needs_the_plugin(temporal):
    with pytest.raises(ValueError, match="A2APlugin"):
        await check_replay(await Client.connect(temporal), workflows=[Deployed], task_queue="any")
