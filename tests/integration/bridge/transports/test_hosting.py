"""The bridge inside a team's own app, and on its way down."""

import asyncio
import contextlib
import socket

import httpx
import uvicorn
from fastapi import FastAPI

from a2a_temporal.bridge import create_app
from a2a_temporal.bridge.listening import listening
from a2a_temporal.settings import Settings
from tests.contract.agents import Survey
from tests.support.rpc import PATIENCE, eventually, said, state


def host_app(served, **settings):
    app = FastAPI()
    app.get("/orders")(lambda: ["own route"])
    bridge = create_app(served.client, agents=[Survey], task_queue=served.task_queue, settings=Settings(**settings))
    app.mount("/team/a2a", bridge)
    return app


async def test_mounted_under_a_prefix_it_serves_both_http_bindings_and_lists_no_grpc(bridge, connect, http, stack):
    url = await stack.enter_async_context(listening(host_app(await bridge(Survey), grpc={"port": 0})))
    for binding in ("JSONRPC", "HTTP+JSON"):
        client = await connect(f"{url}/team/a2a", binding)
        assert client.url == f"{url}/team/a2a/agents/survey"
        assert said(await client.send("hats")) == "Which colour?"
    card = f"{url}/team/a2a/.well-known/agent.json"
    assert "GRPC" not in (await http.get(card)).text
    for prefix, path in (("/edge", "/edge/team/a2a"), ("/team", "/team/a2a")):
        behind = await http.get(card, headers={"X-Forwarded-Prefix": prefix})
        assert behind.json()["url"] == f"{url}{path}/agents/survey"
    assert (await http.get(f"{url}/orders")).json() == ["own route"]
    assert (await http.get(f"{url}/elsewhere")).json() == {"detail": "Not Found"}


async def test_an_open_stream_does_not_keep_a_host_app_from_stopping(bridge, connect):
    server = uvicorn.Server(uvicorn.Config(host_app(await bridge(Survey)), log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        await eventually(lambda: server.started)
        client = await connect(f"http://127.0.0.1:{listener.getsockname()[1]}/team/a2a")
        async with client.subscribe(await client.send("hats")) as events:
            await anext(events)
            server.should_exit = True
            await asyncio.wait_for(serving, PATIENCE)
            assert [event async for event in events] == []


async def test_a_body_that_the_hosts_server_dropped_is_explained(bridge):
    transport = httpx.ASGITransport(host_app(await bridge(Survey, start_worker=False)))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
        response = await http.post("/team/a2a/", headers={"Upgrade": "h2c", "Content-Length": "90"})
    assert "--http h11" in response.json()["error"]["message"]


async def test_a_bridge_that_stops_ends_its_streams_and_leaves_the_task(bridge, connect, binding):
    served = await bridge(Survey)
    app = create_app(served.client, agents=[Survey], task_queue=served.task_queue, settings=Settings(grpc={"port": 0}))
    async with contextlib.AsyncExitStack() as running:
        client = await connect(await running.enter_async_context(listening(app)), binding)
        task = await client.send("hats")
        async with client.subscribe(task) as events:
            await anext(events)
            await running.aclose()
            assert [event async for event in events] == []
    assert state(await (await connect(served.url)).get(task)) == "input-required"
