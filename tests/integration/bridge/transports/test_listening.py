"""The bridge's own ports: who may connect, and when a connection is closed."""

import asyncio
import json
import re
import socket
from urllib.parse import urlsplit

import grpc
import pytest
from a2a.types import GetTaskRequest
from a2a.types.a2a_pb2_grpc import A2AServiceStub

from a2a_temporal.bridge import create_app, listening
from a2a_temporal.settings import Settings
from tests.contract.agents import Echo
from tests.integration.activities.webhooks.test_tls import self_signed
from tests.support.agents.transports import Flood
from tests.support.rpc import PATIENCE, eventually


@pytest.fixture
def connections(monkeypatch):
    """The bridge's open connections."""
    found = set()

    class Watched(listening._Http):
        def connection_made(self, transport):
            found.add(self)
            super().connection_made(transport)

        def connection_lost(self, error):
            found.discard(self)
            super().connection_lost(error)

    monkeypatch.setattr(listening, "_Http", Watched)
    return found


async def subscribe_and_never_read(stack, url, task):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "SubscribeToTask", "params": {"id": task["id"]}})
    head = f"POST / HTTP/1.1\r\nHost: localhost\r\nLast-Event-ID: 1\r\nContent-Length: {len(body)}\r\n\r\n"
    client = stack.enter_context(socket.socket())
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.connect(("127.0.0.1", urlsplit(url).port))
    client.sendall((head + body).encode())


async def test_subscribers_that_never_read_are_closed_at_the_limit_and_do_not_hold_up_a_drain(
    serve, rpc, stack, tmp_path, monkeypatch, caplog, request
):
    store = {"folder": tmp_path}
    served = await serve(Flood, settings=Settings(blob_store=store))
    client = rpc(served.url)
    task = await client.answer(await client.send("16"), "go", configuration={"historyLength": 0})
    connections = request.getfixturevalue("connections")
    monkeypatch.setattr(listening, "_DRAIN_SECONDS", 600)

    async def blocked(seconds, subscribers):
        settings = Settings(blob_store=store, limits={"slow_subscriber_seconds": seconds})
        app = create_app(served.client, agents=[Flood], task_queue=served.task_queue, settings=settings)
        async with asyncio.timeout(PATIENCE), listening.listening(app) as url:
            for _ in range(subscribers):
                await subscribe_and_never_read(stack, url, task)
            await eventually(lambda: sum(each.flow.write_paused for each in connections) == subscribers or caplog.text)
            if seconds < PATIENCE:
                await eventually(lambda: not connections)

    await blocked(600, 20)
    assert not connections
    await blocked(0.5, 2)
    assert "limits.slow_subscriber_seconds" in caplog.text
    caplog.clear()  # uvicorn logs a response that is broken off as an error.


async def test_metrics_can_have_a_key_and_a_port_of_their_own(bridge, http, caplog):
    caplog.set_level("INFO", "a2a_temporal.bridge")
    keyed = await bridge(Echo, start_worker=False, metrics={"api_key": "scraper"}, callers={"shop": {"api_key": "k"}})
    sent = [
        {},
        {"X-API-Key": "k"},
        {"X-API-Key": b"\xff"},
        {"Authorization": "Bearer scraper"},
        {"X-API-Key": "scraper"},
    ]
    replies = [await http.get(f"{keyed.url}/metrics", headers=headers) for headers in sent]
    assert [reply.status_code for reply in replies] == [401, 401, 401, 200, 200]
    assert "a2a_" not in replies[0].text and "Bearer" in replies[0].headers["www-authenticate"]

    apart = await bridge(Echo, start_worker=False, metrics={"port": 0})
    own = re.search(r"Metrics on (\S+)/metrics", caplog.text)[1]
    assert "a2a_open_streams" in (await http.get(f"{own}/metrics")).text
    assert [(await http.get(url)).status_code for url in (f"{apart.url}/metrics", f"{own}/agents")] == [404, 404]


async def test_grpc_with_a_certificate_takes_only_tls(bridge, http, tmp_path):
    pem, other = self_signed("localhost", tmp_path / "bridge.pem"), self_signed("localhost", tmp_path / "other.pem")
    served = await bridge(Echo, start_worker=False, grpc={"port": 0, "certificate": pem})
    card = (await http.get(f"{served.url}/.well-known/agent-card.json")).json()
    [address] = [each["url"] for each in card["supportedInterfaces"] if each["protocolBinding"] == "GRPC"]
    options = [("grpc.enable_http_proxy", 0), ("grpc.ssl_target_name_override", "localhost")]
    secure = grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(pem.read_bytes()), options)
    codes = []
    for channel in (secure, grpc.aio.insecure_channel(address, options)):
        async with channel:
            with pytest.raises(grpc.aio.AioRpcError) as raised:
                await A2AServiceStub(channel).GetTask(GetTaskRequest(id="unknown"))
            codes.append(raised.value.code().name)
    assert codes == ["NOT_FOUND", "UNAVAILABLE"]

    for key, fault in ((other, "not a certificate and its key"), (tmp_path / "missing", "cannot be read")):
        with pytest.raises(ValueError, match=f"grpc.private_key.*{fault}"):
            await bridge(Echo, start_worker=False, grpc={"port": 0, "certificate": pem, "private_key": key})
