"""The bridge of one process."""

import contextlib
import ipaddress
from collections.abc import AsyncIterator

from fastapi import FastAPI
from temporalio.client import Client

from ...bridge import create_app
from ...bridge.listening import listening
from ...protocol.errors import Refusal
from ...settings import Settings
from .running import CommandError
from .targets import LoadedTargets


def bridge_app(
    client: Client, settings: Settings, served: LoadedTargets, *, host: str, allow_anonymous: bool
) -> FastAPI:
    try:
        app = create_app(client, agents=served.agents, settings=settings)
    except ValueError as error:
        raise CommandError(str(error)) from None
    if app.state.bridge.authenticator.open and not _is_loopback(host) and not allow_anonymous:
        raise CommandError(
            f"With no callers configured, anyone who can reach {host or 'this machine'} could start, read and approve "
            "tasks. Add [callers.NAME] or [oidc] to the settings, or give --allow-anonymous."
        )
    return app


@contextlib.asynccontextmanager
async def serving(app: FastAPI, host: str, port: int) -> AsyncIterator[str]:
    """Gives the bridge's address. Leaving the block drains it."""
    with contextlib.suppress(Refusal):  # It has logged why, and the first request tries again.
        await app.state.bridge.gateway.prepare()
    async with contextlib.AsyncExitStack() as stack:
        try:
            url = await stack.enter_async_context(listening(app, host, port))
        except OSError as error:
            reason = error.strerror or error
            raise CommandError(f"Cannot listen on {host}:{port}: {reason}. Give another --host or --port.") from None
        yield url


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
