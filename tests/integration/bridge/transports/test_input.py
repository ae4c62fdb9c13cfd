"""Requests as people and real clients write them."""

import gzip
import json
import uuid

import httpx

from a2a_temporal.bridge import create_app
from a2a_temporal.settings import Settings
from tests.contract.agents import Echo, Mirror
from tests.support.rpc import message, refusal, state, text

JSON = {"Content-Type": "application/json"}


def envelope(method="SendMessage", **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


async def started(served):
    return (await served.client.count_workflows(f"TaskQueue = '{served.task_queue}'")).count


async def test_requests_typed_by_hand_work_where_their_meaning_is_plain(bridge, rpc):
    client = rpc((await bridge(Echo)).url)
    ids = set()
    for method in ("SendMessage", "message/send"):
        for params in (
            {"message": {"role": "user", "parts": [{"type": "text", "text": "hi"}]}},
            {"message": {"role": "user", "parts": [{"type": "text", "text": "hi"}]}},
            {"message": {"role": "USER", "parts": [{"kind": "text", "text": "hi", "file": None, "data": None}]}},
            {"message": {"parts": {"text": "hi"}, "taskId": "", "contextId": None, "mood": "fine"}},
            {"message": {"role": 1, "message_id": uuid.uuid4().int, "content": [{"text": "hi"}]}},
            {"message": message("hi"), "configuration": {"accepted_output_modes": "text", "history_length": "0"}},
        ):
            body = envelope(method, **params)
            reply = (await client.http.post(client.url, json=body)).json()
            task = reply["result"].get("task", reply["result"])
            assert (reply["id"], text(task)) == (1, "hi")
            assert ("history" in task) == ("configuration" not in params)
            ids.add(task["id"])
    assert len(ids) == 12


async def test_a_body_is_read_however_it_was_saved_or_labelled(bridge, http):
    url = (await bridge(Echo)).url_of("echo")
    pretty = json.dumps(envelope(message={"parts": [{"text": "Zoë 日本"}]}), ensure_ascii=False, indent="\t")
    for address, body, kind in (
        (url, pretty.replace("\n", "\r\n").encode("utf-8-sig"), "Application/JSON; charset=UTF-8"),
        (url, pretty.encode("utf-16"), "application/json"),
        (url, pretty.encode(), "application/x-www-form-urlencoded"),
        (f"{url}/", pretty.encode(), "application/a2a+json"),
        (url, pretty.encode(), None),
    ):
        response = await http.post(address, content=body, headers=kind and {"Content-Type": kind})
        assert text(response.json()["result"]["task"]) == "Zoë 日本"


async def test_the_request_id_comes_back_as_it_was_sent(bridge, http):
    url = (await bridge(Echo, start_worker=False)).url
    for request_id in (0, "", "ü\u2028", 2**70, 1.5, None):
        for method in ("agent/getCard", "nothing"):
            assert (await http.post(url, json=envelope(method) | {"id": request_id})).json()["id"] == request_id


async def test_bad_input_gets_the_right_error_names_its_cause_and_starts_nothing(bridge, http):
    served = await bridge(Mirror, start_worker=False)
    good = message({"value": {"a": "A"}})
    written = json.dumps(envelope(message=good))

    def sending(**changes):
        return envelope(message=good | changes)

    for body, code, named in (
        ("", -32700, "JSON"),
        (written[:-1], -32700, "column"),
        (written.replace('"', "'"), -32700, "column 2"),
        (written + written, -32700, "trailing"),
        (written.replace('"A"', "NaN"), -32700, "column"),
        (written.replace('"A"', '"\\ud83d"'), -32700, "column"),
        (written.replace('"A"', '"\\udc00 "'), -32700, "surrogate"),
        (written.replace('"A"', '"é"').encode("cp1252"), -32700, "UTF-8"),
        (written.replace('"A"', "1e999"), -32602, "too large"),
        (written.replace('"A"', "9" * 400), -32602, "too large"),
        (written.replace('"A"', "9" * 5000), -32700, "number"),
        ([envelope()], -32600, "Batches"),
        ('"SendMessage"', -32600, "object"),
        (sending() | {"jsonrpc": "1.0"}, -32600, "jsonrpc"),
        (sending() | {"id": {}}, -32600, "id"),
        (sending() | {"method": None}, -32600, "method"),
        (envelope("sendmessage"), -32601, "SendMessage"),
        (sending() | {"params": [good]}, -32602, "params"),
        (envelope(), -32602, "message: is required"),
        (envelope(message="hi"), -32602, "message: must be an object"),
        (sending(role="ROLE_AGENT"), -32602, "message.role"),
        (sending(parts=[]), -32602, "message.parts"),
        (sending(parts=["hi"]), -32602, "message.parts.0"),
        (sending(parts=[{}]), -32602, "message.parts.0"),
        (sending(parts=[{"text": 5}]), -32602, "message.parts.0.text"),
        (sending(parts=[{"text": "a", "url": "b"}]), -32602, "exactly one"),
        (sending(parts=[*good["parts"], {"raw": "!"}]), -32602, "message.parts.1.raw"),
        (sending(parts=[{"data": {"value": 1}}]), -32602, "value"),
        (sending(message_id="other"), -32602, "message.messageId"),
        (sending(contextId="c" * 1001), -32602, "contextId"),
        (sending(metadata=[1]), -32602, "message.metadata"),
        (sending(metadata={"deadline": "tomorrow"}), -32602, "deadline"),
        (envelope(message=good, configuration={"historyLength": -1}), -32602, "configuration.historyLength"),
        (envelope(message=good, configuration={"blocking": "maybe"}), -32602, "configuration.blocking"),
        (envelope("GetTask"), -32602, "id: is required"),
        (envelope("GetTask", id="a\x00b"), -32001, "not found"),
        (envelope("GetTask", id="x" * 5000), -32001, "not found"),
        (envelope("ListTasks", status="DONE"), -32602, "TASK_STATE_COMPLETED"),
        (envelope("ListTasks", pageToken="next"), -32602, "pageToken"),
        (envelope("ListTasks", statusTimestampAfter="yesterday"), -32602, "statusTimestampAfter"),
    ):
        content = body if isinstance(body, str | bytes) else json.dumps(body)
        response = await http.post(served.url, content=content, headers=JSON)
        error = response.json()["error"]
        assert (response.status_code, error["code"], named in error["message"]) == (200, code, True), (body, error)
    assert await started(served) == 0


async def test_a_body_that_is_not_plain_json_is_refused_by_its_header(bridge, http):
    served = await bridge(Echo, start_worker=False)
    body = json.dumps(envelope(message=message("hi"))).encode()
    for content, headers, named in (
        (body, {"Content-Type": "text/plain"}, "Content-Type"),
        (body, {"Content-Type": "application/x-www-form-urlencoded", "Origin": served.url}, "Content-Type"),
        (gzip.compress(body), JSON | {"Content-Encoding": "gzip"}, "Content-Encoding"),
    ):
        error = (await http.post(served.url, content=content, headers=headers)).json()["error"]
        assert (error["code"], named in error["message"]) == (-32005, True)
        assert (await http.post(f"{served.url}/message:send", content=content, headers=headers)).status_code == 415
    assert await started(served) == 0


async def test_a_wrong_address_says_where_the_agents_are(bridge, rpc, http):
    served = await bridge(Echo, Mirror, start_worker=False)
    for url in (served.url, served.url_of("ehco")):
        error = await refusal(rpc(url).send("hi"))
        assert (error.status, "/agents lists them" in error.message) == (404, True)
    response = await http.post(f"{served.url}/a2a", json=envelope())
    assert (response.status_code, "/agents lists them" in response.json()["error"]["message"]) == (404, True)


async def test_the_default_agent_is_also_at_the_root(bridge, rpc):
    served = await bridge(Mirror, Echo, default_agent="echo")
    assert state(await rpc(served.url_of("echo")).get(await rpc(served.url).send("hi"))) == "completed"


async def test_an_open_bridge_that_is_published_on_loopback_refuses_web_pages(bridge):
    served = await bridge(Echo, start_worker=False)
    settings = Settings(public_url="http://localhost:8000")
    app = create_app(served.client, agents=[Echo], settings=settings)
    # As in a container: the request arrives on an address that is not loopback. No socket is opened.
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://172.18.0.2:8000") as http:
        for headers, status in (({}, 200), ({"Origin": "https://page.example"}, 403)):
            response = await http.post("/", json=envelope("agent/getCard"), headers={"Host": "localhost"} | headers)
            assert response.status_code == status


async def test_a_web_page_cannot_act_on_a_task_with_an_empty_form(bridge, rpc):
    """A browser adds the cookies that a host app's `authenticate` may go by, and sends a form without asking first."""
    client = rpc((await bridge(Echo, start_worker=False, callers={"shop": {"api_key": "shop"}})).url, "shop")
    at = f"{client.url}/tasks/{(await client.send('hi', wait=False))['id']}"
    page = {"Origin": "https://else.example", "Content-Type": "application/x-www-form-urlencoded"}
    for path in ("/pushNotificationConfigs?url=http://127.0.0.1:9", ":escalate", ":cancel"):
        assert (await client.http.post(at + path, headers=page)).status_code == 415
    assert (await client.http.get(at, headers={"Origin": "https://else.example"})).status_code == 200
