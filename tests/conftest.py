import asyncio
import contextlib
import uuid

import pytest
from temporalio.client import Client

from a2a_temporal import Settings, testing
from a2a_temporal.history import attributes

from .support.processes import Processes
from .support.rpc import PATIENCE, Rpc


@pytest.fixture(scope="session")
def temporal():
    """The address of a server that the tests of one process share."""

    async def start(server):
        await server.start()
        await attributes.register(await Client.connect(server.address))

    server = testing.TemporalServer()
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        try:
            loop.run_until_complete(start(server))
            yield server.address
        finally:
            loop.run_until_complete(server.stop())


@pytest.fixture
async def stack():
    async with contextlib.AsyncExitStack() as opened:
        yield opened


@pytest.fixture
def serve(temporal, stack):
    """`await serve(*agents, **options)`, as `a2a_temporal.testing.serve`, until the test ends."""

    def start(*agents, settings=None, **options):
        settings = settings or Settings()
        if options.get("start_worker", True):  # On a busy machine a worker is slow, and must not pass for absent.
            waits = {"max_queued_wait", "max_cancel_wait"} - settings.model_fields_set
            settings = settings.model_copy(update=dict.fromkeys(waits, PATIENCE))
        return stack.enter_async_context(testing.serve(temporal, *agents, settings=settings, **options))

    return start


@pytest.fixture
def rpc(stack):
    """`rpc(url, key=None)` gives a JSON-RPC client that is closed when the test ends."""

    def connect(url, key=None, **options):
        client = Rpc(url, key, **options)
        stack.push_async_callback(client.http.aclose)
        return client

    return connect


@pytest.fixture
async def processes(temporal, tmp_path, stack):
    return await stack.enter_async_context(Processes(temporal, tmp_path, f"test-{uuid.uuid4().hex[:12]}"))
