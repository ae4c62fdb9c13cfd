import asyncio
import contextlib
import json
import re
from urllib.parse import urlsplit

import httpx
import pytest

from a2a_temporal.settings import Settings
from tests.contract.agents import Echo, Survey
from tests.support.agents.transports import Anything, Flood, Parrot
from tests.support.bindings import Refused, refused
from tests.support.rpc import PATIENCE, eventually, extension, message, state, text


def nested(depth):
    return {"a": nested(depth - 1)} if depth else "deep"


async def open_streams(http, url):
    return float(re.search(r"^\w*open_streams\S* (\S+)", (await http.get(f"{url}/metrics")).text, re.M)[1])


async def test_size_parts_and_nesting_are_refused_just_past_their_limits(bridge, connect, binding):
    url = (await bridge(Parrot, limits={"body_bytes": 5_000, "parts": 3, "nesting": 10})).url
    client = await connect(url, binding)
    for within, past, named in (
        ("x" * 4_500, "x" * 5_000, "5000" if binding == "GRPC" else "limits.body_bytes"),
        ([{"text": "x"}] * 3, [{"text": "x"}] * 4, "limits.parts"),
        (nested(6), nested(7), "limits.nesting"),
    ):
        assert named in (await refused(client.send(past))).message
        assert state(await client.send(within)) == "completed"


async def test_the_deepest_request_that_is_taken_fits_the_sdks_types_and_grpc(bridge, connect):
    url = (await bridge(Parrot)).url
    jsonrpc, grpc = await connect(url), await connect(url, "GRPC")
    limit = Settings().limits.nesting
    deepest = message(nested(limit - 4), metadata=nested(limit - 2))
    task = (await jsonrpc.call("SendMessage", message=deepest, metadata=nested(limit - 1)))["task"]
    async with grpc.subscribe(task, 1) as events:
        assert [event async for event in events][-2]["artifactUpdate"]["artifact"]["parts"] == deepest["parts"]
    assert (await grpc.get(task))["history"][0]["metadata"] == deepest["metadata"]
    assert "limits.nesting" in (await refused(jsonrpc.send(nested(limit - 3)))).message
    response = await jsonrpc.http.post(url, content="[" * 1_000_000)
    assert "limits.nesting" in response.json()["error"]["message"]


async def test_grpc_says_when_a_reply_is_too_deep_for_it(bridge, connect):
    url = (await bridge(Anything)).url
    grpc = await connect(url, "GRPC")
    for depth in (40, 80):
        task = await (await connect(url)).send(json.dumps(nested(depth)))
        assert "nested deeper" in (await refused(grpc.get(task))).message


@pytest.mark.parametrize("framing", [b"Content-Length: 99999999999", b"Transfer-Encoding: chunked"])
async def test_a_body_is_refused_before_it_has_all_arrived(bridge, framing):
    address = urlsplit((await bridge(Echo, start_worker=False, limits={"body_bytes": 2_000})).url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    with contextlib.closing(writer):
        writer.write(b"POST / HTTP/1.1\r\nHost: localhost\r\n%b\r\n\r\nffffff\r\n%b" % (framing, b" " * 2_001))
        reply = await asyncio.wait_for(reader.readuntil(b"limits.body_bytes"), PATIENCE)
    assert reply.startswith(b"HTTP/1.1 413")


async def test_one_caller_over_its_rate_is_told_when_to_return_and_holds_up_no_other(bridge, connect, binding):
    callers = {name: {"api_key": name} for name in ("busy", "calm")}
    url = (await bridge(Echo, start_worker=False, callers=callers, limits={"requests_per_second": 0.001})).url
    busy, calm = await connect(url, binding, "busy"), await connect(url, binding, "calm")
    await busy.call("GetExtendedAgentCard")
    error = await refused(busy.call("GetExtendedAgentCard"))
    assert (error.reason, "limits.requests_per_second" in error.message) == ("TOO_MANY_REQUESTS", True)
    assert 0 < int(error.retry_after) <= 1_000
    assert (await calm.call("GetExtendedAgentCard"))["name"] == "echo"


async def test_a_stream_past_the_limit_starts_nothing_and_a_closed_one_makes_room(bridge, connect, binding, http):
    served = await bridge(Survey, limits={"open_streams": 1})
    client = await connect(served.url, binding)
    task = await client.send("hats")
    async with client.subscribe(task):
        error = await refused(client.stream("SendStreamingMessage", message=message("caps")).__aenter__())
        assert "limits.open_streams" in error.message

    async def all_closed():
        return await open_streams(http, served.url) == 0

    await eventually(all_closed)
    async with client.subscribe(task) as events:
        assert (await anext(events))["task"]["id"] == task["id"]
    assert (await served.client.count_workflows(f"TaskQueue = '{served.task_queue}'")).count <= 1


async def test_one_caller_cannot_take_every_stream(bridge, connect, stack):
    callers = {name: {"api_key": name} for name in ("busy", "calm")}
    url = (await bridge(Echo, start_worker=False, callers=callers, limits={"open_streams": 4})).url
    busy, calm = await connect(url, key="busy"), await connect(url, "GRPC", "calm")
    task = await busy.send("hi", wait=False)
    for _ in range(2):
        await stack.enter_async_context(busy.subscribe(task))
    assert "limits.open_streams" in (await refused(stack.enter_async_context(busy.subscribe(task)))).message
    await stack.enter_async_context(calm.subscribe(await calm.send("hi", wait=False)))


async def test_grpc_takes_no_message_from_a_stranger(bridge, connect):
    url = (await bridge(Echo, start_worker=False, callers={"shop": {"api_key": "shop"}})).url
    stranger = await connect(url, "GRPC")
    never_sent = stranger.channel.stream_unary("/lf.a2a.v1.A2AService/GetTask")(timeout=PATIENCE)
    assert (await never_sent.code()).name == "UNAUTHENTICATED"


async def test_a_slow_subscriber_holds_up_nobody_is_dropped_and_resumes(bridge, serve, connect, http, tmp_path, caplog):
    store, chunks = {"folder": tmp_path}, 40
    patient = await bridge(Flood, blob_store=store, limits={"slow_subscriber_seconds": 600})
    settings = Settings(blob_store=store, grpc={"port": 0}, limits={"slow_subscriber_seconds": 0.1})
    strict = await serve(Flood, settings=settings, task_queue=patient.task_queue, start_worker=False)
    fast = await connect(patient.url)
    task = await fast.send(str(chunks))

    def content(events):
        artifacts = [each["artifactUpdate"]["artifact"] for each in events[1:] if "artifactUpdate" in each]
        return text(events[0]["task"]) + text({"artifacts": artifacts})

    async with (await connect(patient.url)).subscribe(task), fast.subscribe(task) as events:
        await fast.answer(task, "go", wait=False)
        whole = content([event async for event in events])
        assert len(whole) == chunks * 400_000

    async def dropped():
        return await open_streams(http, strict.url) == 0

    for binding in ("JSONRPC", "GRPC"):
        seen = []
        async with (await connect(strict.url, binding)).subscribe(task, 1) as events:
            await eventually(dropped)
            with pytest.raises((httpx.RemoteProtocolError, Refused), match=r"incomplete|slow_subscriber_seconds"):
                async for event in events:
                    seen.append(event)
        [last] = seen[-1].values()
        async with fast.subscribe(task, int(extension(last)["sequence"])) as events:
            snapshot, *rest = [event async for event in events]
        assert text(snapshot["task"]) == content(seen)
        assert content(seen + rest) == whole
    assert "limits.slow_subscriber_seconds" in caplog.text
    caplog.clear()  # uvicorn logs a response that is broken off as an error.


async def test_keep_alive_comments_hold_a_silent_stream(bridge, connect):
    client = await connect((await bridge(Survey, limits={"keep_alive_seconds": 0.02})).url)
    task = await client.send("hats")
    async with client.http.stream("GET", f"{client.url}/tasks/{task['id']}:subscribe") as response:
        lines = response.aiter_lines()
        assert [await anext(lines) for _ in range(6)].count(": keep-alive") >= 3
        assert response.headers["x-accel-buffering"] == "no"
