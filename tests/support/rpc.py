"""A plain A2A 1.0 client over JSON-RPC, and ways to read what it gets."""

import asyncio
import contextlib
import inspect
import json
import ssl
import uuid

import httpx

EXTENSION = "urn:a2a-temporal:durable-task:v1"
PATIENCE = 60

_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading the certificates for every client is slow.


class RpcError(Exception):
    def __init__(self, error, status=200):
        super().__init__(f"{error['code']}: {error['message']}")
        self.code, self.message, self.status = error["code"], error["message"], status


def message(content, **fields):
    """Text for a str, the parts for a list, and data for anything else. `fields` are the message's: taskId=..."""
    parts = content if isinstance(content, list) else [{"text" if isinstance(content, str) else "data": content}]
    return {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts} | fields


def state(task):
    """Such as "input-required", of a task or a status update."""
    return task["status"]["state"].removeprefix("TASK_STATE_").lower().replace("_", "-")


def extension(task):
    return task["metadata"][EXTENSION]


def text(task):
    """Of all its artifacts."""
    return "".join(part.get("text", "") for artifact in task.get("artifacts", ()) for part in artifact["parts"])


def data(task):
    return task["artifacts"][-1]["parts"][0]["data"]


def said(task):
    """The text of its status message."""
    return "".join(part.get("text", "") for part in task["status"].get("message", {}).get("parts", ()))


async def eventually(probe, seconds=PATIENCE):
    """Calls `probe`, which may be async, until it gives something true, and returns that."""
    pause = 0.04
    async with asyncio.timeout(seconds):
        while True:
            found = probe()
            if found := await found if inspect.isawaitable(found) else found:
                return found
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.25)  # A probe that lists must stay within the server's ten calls a second.


async def refusal(call):
    """The error that the call must end in."""
    try:
        result = await call
    except RpcError as error:
        return error
    raise AssertionError(f"not refused: {result}")


class Stream:
    """Yields each event's result. `last_id` is the id of the latest."""

    def __init__(self, response):
        self.last_id = None
        self._lines = response.aiter_lines()

    def __aiter__(self):
        return self

    async def __anext__(self):
        async for line in self._lines:
            if line.startswith("id:"):
                self.last_id = int(line[3:])
            elif line.startswith("data:"):
                return _result(json.loads(line[5:]))
        raise StopAsyncIteration

    async def rest(self):
        return [event async for event in self]


class Rpc:
    def __init__(self, url, key=None, headers=None):
        self.url = url
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        self.http = httpx.AsyncClient(
            headers=headers, timeout=PATIENCE + 30, verify=_TLS, trust_env=False, limits=httpx.Limits()
        )

    async def call(self, method, **params):
        response = await self.http.post(self.url, json=_request(method, params))
        return _result(response.json(), response.status_code)

    async def send(self, content, *, wait=True, metadata=None, configuration=None, **fields):
        """The task, or a direct reply. `fields` are the message's."""
        configuration = {"returnImmediately": not wait} | (configuration or {})
        params = {"message": message(content, **fields), "configuration": configuration, "metadata": metadata or {}}
        [result] = (await self.call("SendMessage", **params)).values()
        return result

    async def answer(self, task, content, **options):
        return await self.send(content, taskId=task["id"], **options)

    async def get(self, task, **params):
        return await self.call("GetTask", id=task["id"], **params)

    async def cancel(self, task, **params):
        return await self.call("CancelTask", id=task["id"], **params)

    async def until(self, task, wanted):
        """The task once it is in the state `wanted`, or once `wanted(task)` holds. Fails if it ends otherwise."""

        async def probe():
            now = await self.get(task)
            if wanted(now) if callable(wanted) else state(now) == wanted:
                return now
            assert state(now) not in ("completed", "failed", "canceled", "rejected"), now
            return None

        return await eventually(probe)

    @contextlib.asynccontextmanager
    async def stream(self, method, *, headers=None, **params):
        async with self.http.stream("POST", self.url, json=_request(method, params), headers=headers) as response:
            if not response.headers["content-type"].startswith("text/event-stream"):
                _result(json.loads(await response.aread()), response.status_code)
            yield Stream(response)

    def subscribe(self, task, last_id=None):
        headers = None if last_id is None else {"Last-Event-ID": str(last_id)}
        return self.stream("SubscribeToTask", id=task["id"], headers=headers)


def _request(method, params):
    return {"jsonrpc": "2.0", "id": str(uuid.uuid4()), "method": method, "params": params}


def _result(reply, status=200):
    if "error" in reply:
        raise RpcError(reply["error"], status)
    return reply["result"]
