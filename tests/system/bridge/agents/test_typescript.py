import asyncio
from pathlib import Path

import pytest
from temporalio.worker import Worker

from a2a_temporal.bridge import nexus_service
from a2a_temporal.settings import Settings
from tests.support.agents.scripted import Shop
from tests.support.environments import node_environment, with_node_modules
from tests.support.fixtures.adopted import ORDER, child_of
from tests.support.nexus import endpoint
from tests.support.rpc import data, eventually, said

HERE = Path(__file__).parent
FILES = ("workflows.ts", "caller.ts", "worker.cjs")


@pytest.mark.needs("npm")
@pytest.mark.timeout(900)  # The first run on a machine installs Temporal's TypeScript SDK.
async def test_a_typescript_workflow_is_served_from_settings_alone_and_another_calls_an_agent_through_nexus(
    serve, rpc, stack, temporal, queue, tmp_path
):
    packages = await asyncio.to_thread(node_environment, "@temporalio/worker@1.28.0", "@temporalio/workflow@1.28.0")
    folder = with_node_modules(packages, tmp_path / "orders", *(HERE / name for name in FILES))
    with (log := tmp_path / "node.log").open("w") as output:
        node = await asyncio.create_subprocess_exec(
            "node", "worker.cjs", temporal, "default", queue, cwd=folder, stdout=output, stderr=output
        )
    stack.push_async_callback(node.wait)
    stack.callback(node.kill)
    await eventually(lambda: "\nready\n" in log.read_text() or node.returncode is not None, 180)
    assert node.returncode is None, log.read_text()
    shipping = {"type": "shipOrder", "task_queue": queue, "signal": "addNote", "input_schema": ORDER}
    served = await serve(settings=Settings(workflows={"ship": shipping, "typo": shipping | {"type": "shipOrders"}}))
    ship, typo = rpc(served.url_of("ship")), rpc(served.url_of("typo"))
    unknown = await typo.send({"order": 1}, wait=False)

    task = await ship.send({"order": 7}, wait=False)
    await ship.answer(task, "fragile", wait=False)
    assert data(await ship.answer(task, "ship it")) == {"order": 7, "notes": ["fragile", "ship it"]}

    assert said(await ship.send({"order": 0})) == "There is no order 0."
    waiting = await ship.send({"order": 8}, wait=False)
    await child_of(served.client, waiting)
    await ship.cancel(waiting)
    await ship.until(waiting, "canceled")
    assert "'shipOrders'" in said(await typo.until(unknown, "failed"))

    client, settings = served.client, Settings(task_queue=f"{queue}-agents", nexus={queue: {"caller": "orders"}})
    await endpoint(stack, client, queue, settings.task_queue)
    service = nexus_service(client, agents=[Shop], settings=settings)
    async with Worker(client, task_queue=settings.task_queue, workflows=[Shop], nexus_service_handlers=[service]):
        assert await client.execute_workflow("buy", args=[queue, "hat"], id=queue, task_queue=queue) == 1
