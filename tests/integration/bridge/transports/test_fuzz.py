"""Sound requests of every dialect with a few things changed at random, sent to a real bridge and worker."""

import asyncio
import copy
import json
import random
import uuid

from a2a_temporal.bridge.transports.jsonrpc import METHODS
from tests.contract.agents import Mirror
from tests.support.agents.transports import Anything, Asker, Parrot
from tests.support.rpc import extension, state

SEED, REQUESTS = 5, 680

ODD = [
    *(None, True, False, 0, -1, 1.5, 2**31, 2**53 + 1, -(10**400), 1e308, 5e-324, -0.0),
    *("", " ", "\x00", "null", "0", "NaN", "%s{}", "' OR ''='", "../..", "\u2028", "😀" * 600, "x" * 3_000),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "ROLE_AGENT", "*/*", "a/b/c;", "1e999"),
    *("[" * 150 + "]" * 150, "[" * 199 + "]" * 199, "[" * 5_000, '"\\ud800"', '{"value": {"a": 1e999}}'),
    *([], {}, [None], [[]], {"": None}, ["", "\x00"], {"value": None}, {"text": ""}, {"data": None}),
    {"urn:a2a-temporal:durable-task:v1": ["x"]},
    {"urn:a2a-temporal:durable-task:v1": {"questionId": 5, "hops": -1, "force": "x", "priority": [], "deadline": 0}},
]
PATHS = ("/message:send", "/message:stream", "/tasks/{}:cancel", "/tasks/{}:escalate")


def sound(chance, method, task_id):
    """No webhook address is among them, so nothing is sent anywhere."""
    parts = [
        {"text": '{"value": {}}', "kind": "text", "mediaType": "text/plain", "metadata": {"a": 1}},
        {"data": {"value": {"qty": 3}}},
        {"type": "file", "file": {"name": "a", "mimeType": "a/b", "bytes": "AAAA"}},
    ]
    message = {"messageId": str(uuid.uuid4()), "role": "user", "parts": chance.sample(parts, 2), "metadata": {"b": 2}}
    message |= chance.choice(
        [{"contextId": "c"}, {"referenceTaskIds": ["r"]}, {"taskId": task_id}, {"extensions": ["e"]}]
    )
    operation = METHODS[method][0]
    if operation.startswith("Send"):
        configuration = {"historyLength": 1, "acceptedOutputModes": ["*/*"], "returnImmediately": True}
        metadata = {"priority": "low", "deadline": "2131-01-01T00:00:00Z"}
        return {"id": str(uuid.uuid4()), "message": message, "configuration": configuration, "metadata": metadata}
    if operation == "ListTasks":
        filters = {"contextId": "c", "pageToken": "", "status": "working", "dependsOn": "r", "includeArtifacts": True}
        return filters | {"pageSize": 2, "statusTimestampAfter": "2020-01-01T00:00:00Z"}
    return {"id": task_id, "taskId": task_id, "historyLength": 1, "reason": "why", "metadata": {}}


def places(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(each, dict | list):
            yield from places(each)


def mutate(chance, request):
    for _ in range(chance.choice([1, 1, 1, 2, 3])):
        holder, key = chance.choice(list(places(request)))
        if chance.random() < 0.1:
            del holder[key]
        else:  # Mostly of the right type, or few requests would get as far as a workflow.
            alike = [each for each in ODD if type(each) is type(holder[key])]
            holder[key] = copy.deepcopy(chance.choice(alike if chance.random() < 0.8 else ODD))


def garbled(chance, body):
    at = chance.randrange(len(body))
    return body[:at] + chance.randbytes(chance.randrange(3)) + body[at + chance.randrange(3) :]


async def test_no_request_causes_an_internal_error_a_hang_or_a_stalled_workflow(bridge, rpc, http):
    served = await bridge(Anything, Asker, Mirror, Parrot, push={"enabled": False})
    clients = [rpc(served.url_of(name)) for name in ("anything", "asker", "mirror", "parrot")]
    known = {client: (await client.send('{"value": {}}'))["id"] for client in clients}
    started, codes = {}, set()

    async def attempt(chance):
        client = chance.choice(clients)
        method = chance.choice([*METHODS, *["SendMessage", "message/send", "tasks/send", "ListTasks"] * 6])
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": sound(chance, method, known[client])}
        url = client.url
        if chance.random() < 0.1:
            url, request = url + chance.choice(PATHS).format(known[client]), request["params"]
        mutate(chance, request.get("params", request) if chance.random() < 0.8 else request)
        body = json.dumps(request).encode()
        async with http.stream(
            "POST", url, content=garbled(chance, body) if chance.random() < 0.1 else body
        ) as response:
            assert response.status_code < 500, body
            line = await first_reply(response)
        reply = json.loads(line.removeprefix("data:"), parse_constant=int)
        codes.add(code := reply.get("error", {}).get("code"))
        assert code != -32603, body
        result = reply.get("result") or {}
        if METHODS[method][0].startswith("Send") and "status" in (task := result.get("task", result)):
            started[client, task["id"]] = body

    async def run(lane):
        for number in range(lane, REQUESTS, 4):
            await attempt(random.Random(f"{SEED} {number}"))

    await asyncio.gather(*map(run, range(4)))
    assert {None, -32700, -32600, -32602, -32001, -32004} <= codes
    assert len(started) > 20
    for (client, task_id), body in started.items():
        task = await client.until({"id": task_id}, at_rest)
        assert not extension(task).get("stalled"), body


def at_rest(task):
    return state(task) not in ("submitted", "working") or extension(task).get("stalled")


async def first_reply(response):
    if not response.headers["content-type"].startswith("text/event-stream"):
        return (await response.aread()).decode()
    async for line in response.aiter_lines():
        if line.startswith("data:"):
            return line
    raise AssertionError("the stream had no event")
