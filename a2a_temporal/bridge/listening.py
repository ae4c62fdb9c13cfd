"""Serves an app on a socket for the length of a block."""

import asyncio
import contextlib
import math
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from ..settings.edge import Limits
from . import addresses
from .bridge import Bridge
from .gateway import logger

_DRAIN_SECONDS = 20
_DRAIN_PATIENCE_SECONDS = 2  # How long a drain waits for a client that takes nothing.


class _Server(uvicorn.Server):
    """A uvicorn server that installs no signal handlers."""

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process may run more than this server, so signals are its owner's."""
        yield


class _Http(H11Protocol):
    """uvicorn's h11 protocol, which here drops a client that takes nothing, and does not warn about upgrades.

    Closing a transport waits until its buffer is sent, which for such a client is never. So it is aborted.

    Java's client offers an upgrade to HTTP/2 with every request. httptools then drops the body, and h11 does not.
    """

    def __init__(self, *, patience: float, **options: Any) -> None:
        super().__init__(**options)
        self._patience = patience
        self._watchdog: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(high=0)  # So that we hear of every byte that the socket does not take.

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_watching()
        super().connection_lost(exc)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch(math.inf, self.loop.time())

    def resume_writing(self) -> None:
        self._stop_watching()
        super().resume_writing()

    def shutdown(self) -> None:
        self._patience = min(self._patience, _DRAIN_PATIENCE_SECONDS)
        super().shutdown()

    def _watch(self, unsent_before: float, since: float) -> None:
        """Runs while bytes wait. `since` is when the client last took some."""
        self._stop_watching()
        unsent = self.transport.get_write_buffer_size()
        if unsent < unsent_before:
            since = self.loop.time()
        if self.loop.time() - since < self._patience:
            self._watchdog = self.loop.call_later(min(self._patience / 4, 0.5), self._watch, unsent, since)
            return
        if not self.transport.is_closing():  # Otherwise the stream has timed out first, and said so.
            logger.warning(
                "Closed a connection that took nothing for %g s (limits.slow_subscriber_seconds).", self._patience
            )
        self.transport.abort()

    def _stop_watching(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()

    def _unsupported_upgrade_warning(self) -> None:
        """Declining is routine."""


@contextlib.asynccontextmanager
async def listening(app: ASGIApp, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator[str]:
    """Gives the address. Leaving the block drains: waits return their task as it stands, and streams end.

    A bridge whose settings have `grpc.port` or `metrics.port` listens there too.
    """
    state = getattr(app, "state", None)
    bridge: Bridge | None = getattr(state, "bridge", None)
    limits = bridge.settings.limits if bridge else Limits()
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        http=partial(_Http, patience=limits.slow_subscriber_seconds),  # type: ignore[arg-type]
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
        async with _metrics(bridge, getattr(state, "metrics_app", None)), _grpc(bridge, name, url):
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


@contextlib.asynccontextmanager
async def _metrics(bridge: Bridge | None, app: ASGIApp | None) -> AsyncIterator[None]:
    async with contextlib.AsyncExitStack() as stack:
        if bridge and app:
            host, port = bridge.settings.metrics.host, bridge.settings.metrics.port or 0
            try:
                url = await stack.enter_async_context(listening(app, host, port))
            except OSError:
                raise OSError(f"/metrics cannot have {host}:{port} (metrics.host, metrics.port)") from None
            logger.info("Metrics on %s/metrics", url)
        yield


def _grpc(bridge: Bridge | None, host: str, url: str) -> AbstractAsyncContextManager[None]:
    if not bridge or bridge.settings.grpc.port is None:
        return contextlib.nullcontext()
    from .transports.grpc import serving  # An extra.

    return serving(bridge, host, bridge.public_url or addresses.reachable(url))
