"""Serves an app on a socket for the length of a block."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator

import uvicorn
from starlette.types import ASGIApp

_DRAIN_SECONDS = 20


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process may run more than this server, so signals are its owner's."""
        yield


@contextlib.asynccontextmanager
async def listening(app: ASGIApp, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator[str]:
    """Gives the address. Leaving the block drains: waits return their task as it stands, and streams end."""
    listener = socket.create_server(
        (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
    )
    # Accepted sockets inherit it. asyncio sets it only on a socket that was made with an explicit protocol.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=75,  # Longer than a load balancer's usual minute, so that it closes first.
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = _Server(config)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    with listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            while not server.started and not serving.done():
                await asyncio.sleep(0.005)
            yield url
        finally:
            if bridge := getattr(getattr(app, "state", None), "bridge", None):
                bridge.engine.drain()
            server.should_exit = True
            await serving
