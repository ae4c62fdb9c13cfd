from a2a_temporal.settings import Settings
from tests.support.rpc import text


async def test_the_bridge_command_serves_a_proxy(remote, processes, serve, rpc):
    agent = await remote()
    await serve(settings=Settings(proxies={"clerk": {"url": agent.url}}), task_queue=processes.task_queue)
    bridge = await processes.bridge("--proxy", f"clerk={agent.url}")
    client = rpc(f"{bridge.url}/agents/clerk")
    assert text(await client.until(await client.send("go", wait=False), "completed")) == "go"
