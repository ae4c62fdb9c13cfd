"""A web server on a real socket that serves a card, replies to any message with "42", and remembers what it saw."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager
from dataclasses import dataclass

import uvicorn
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

CARD = "/.well-known/agent-card.json"
OLD_CARD = "/.well-known/agent.json"


def skill(name, *tags):
    return {"id": name, "name": name.title(), "description": f"Can {name}.", "tags": list(tags or [name])}


def _common():
    return {
        "name": "Oracle",
        "description": "Knows the answer.",
        "version": "2.1.0",
        "capabilities": {"streaming": False},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [skill("answer")],
    }


def interface(url, binding="JSONRPC", version="1.0"):
    return {"url": url, "protocolBinding": binding, "protocolVersion": version}


def card(url, **changes):
    return _common() | {"supportedInterfaces": [interface(url)]} | changes


def old_card(url, **changes):
    return _common() | {"url": url, "protocolVersion": "0.3.0"} | changes


@dataclass
class Seen:
    method: str
    path: str
    query: str
    headers: Headers
    body: bytes


class Site:
    def __init__(self, url):
        self.url = url
        self.pages = {CARD: card(url)}
        """By path: JSON, a Response, or a function from the request to either."""
        self.endpoint = "/"
        self.speaks = "1.0"
        self.guard = lambda seen: None
        """Gives a Response to turn a request away."""
        self.seen = []
        self.sends = []

    def asked_for(self, path):
        return [each for each in self.seen if each.path == path]

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        seen = Seen(request.method, scope["path"], request.url.query, request.headers, await request.body())
        self.seen.append(seen)
        reply = self.guard(seen) or self._page(seen)
        await (reply if isinstance(reply, Response) else JSONResponse(reply))(scope, receive, send)

    def _page(self, seen):
        if seen.method == "POST" and seen.path == self.endpoint:
            return self._call(seen)
        page = self.pages.get(seen.path, JSONResponse({"detail": "Not Found"}, 404))
        return page(seen) if callable(page) and not isinstance(page, Response) else page

    def _call(self, seen):
        call = json.loads(seen.body)
        send, get = ("SendMessage", "GetTask") if self.speaks == "1.0" else ("message/send", "tasks/get")
        reply = {"jsonrpc": "2.0", "id": call.get("id")}
        if call.get("method") != send:
            code, text = (-32001, "Task not found") if call.get("method") == get else (-32601, "Method not found")
            return reply | {"error": {"code": code, "message": text}}
        self.sends.append(seen)
        if self.speaks == "1.0":
            return reply | {"result": {"message": {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "42"}]}}}
        parts = [{"kind": "text", "text": "42"}]
        return reply | {"result": {"kind": "message", "messageId": "m", "role": "agent", "parts": parts}}


class _Server(uvicorn.Server):
    def __init__(self, config):
        super().__init__(config)
        self.stop = asyncio.Event()

    async def main_loop(self):
        await self.stop.wait()

    async def shutdown(self, sockets=None):
        """Without uvicorn's pauses, which would add up over many small tests."""
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        for task in list(self.server_state.tasks):
            task.cancel()
        await asyncio.gather(*self.server_state.tasks, return_exceptions=True)


@asynccontextmanager
async def serving(make_app, **tls):
    """`make_app` gets the address. The socket listens before this yields, so no wait is needed."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = make_app(f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}")
        server = _Server(uvicorn.Config(app, lifespan="off", log_config=None, access_log=False, ws="none", **tls))
        running = asyncio.create_task(server._serve([listener]))  # `serve` would take over the process's signals
        try:
            yield app
        finally:
            server.stop.set()
            await running
