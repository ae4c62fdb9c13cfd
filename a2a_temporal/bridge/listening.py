"""Serves an app on a socket for the length of a block."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from . import addresses
from .bridge import Bridge

_DRAIN_SECONDS = 20


class _Server(uvicorn.Server):
    """A uvicorn server that installs no signal handlers."""

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process may run more than this server, so signals are its owner's."""
        yield


class _Http(H11Protocol):
    """uvicorn's h11 protocol, without its warning about upgrades.

    Java's client offers an upgrade to HTTP/2 with every request. httptools then drops the body, and h11 does not.
    """

    def _unsupported_upgrade_warning(self) -> None:
        """Declining is routine."""


@contextlib.asynccontextmanager
async def listening(app: ASGIApp, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator[str]:
    """Gives the address. Leaving the block drains: waits return their task as it stands, and streams end.

    A bridge whose settings have `grpc.port` listens there too.
    """
    bridge: Bridge | None = getattr(getattr(app, "state", None), "bridge", None)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        http=_Http,
        ws="none",
        timeout_keep_alive=75,  # Longer than a load balancer's usual minute, so that it closes first.
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = _Server(config)
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host or "0.0.0.0")
    with socket.create_server((host, port), family=family, backlog=2048) as listener:
        # Accepted sockets inherit it. asyncio sets it only on a socket that was made with an explicit protocol.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://{name}:{listener.getsockname()[1]}"
        async with _grpc(bridge, name, url):
            serving = asyncio.create_task(server.serve([listener]))
            try:
                while not server.started and not serving.done():
                    await asyncio.sleep(0.005)
                yield url
            finally:
                if bridge:
                    bridge.gateway.drain()
                server.should_exit = True
                await serving


def _grpc(bridge: Bridge | None, host: str, url: str) -> AbstractAsyncContextManager[None]:
    if not bridge or bridge.settings.grpc.port is None:
        return contextlib.nullcontext()
    from .transports.grpc import serving  # An extra.

    return serving(bridge, host, bridge.public_url or addresses.reachable(url), _DRAIN_SECONDS)
