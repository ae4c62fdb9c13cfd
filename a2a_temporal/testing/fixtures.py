"""Fixtures for pytest and pytest-asyncio. In conftest.py: `pytest_plugins = ["a2a_temporal.testing.fixtures"]`."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

import pytest
import pytest_asyncio
from temporalio.client import Client
from temporalio.service import RPCError

from ..contracts import names
from ..devserver.server import TemporalServer
from ..history import attributes
from .serving import Served, serve


@pytest.fixture(scope="session")
def a2a_server() -> Iterator[str]:
    """Runs an embedded Temporal server, which all the tests of one process share.

    Yields:
        Its address, as `HOST:PORT`. The search attributes are registered.
    """
    server = TemporalServer()

    async def start() -> None:
        await server.start()
        await attributes.register(await Client.connect(server.address))

    # A loop of its own, since each test may have another.
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        try:
            loop.run_until_complete(start())
            yield server.address
        finally:
            loop.run_until_complete(server.stop())


@pytest_asyncio.fixture
async def a2a_stack() -> AsyncIterator[contextlib.AsyncExitStack]:
    """Holds what `a2a_serve` starts, and closes it when the test ends.

    Yields:
        The stack. Enter clients and scripted remotes on it, and all close in reverse order.
    """
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def a2a_serve(a2a_server: str, a2a_stack: contextlib.AsyncExitStack) -> Callable[..., Awaitable[Served]]:
    """Serves agents until the test ends.

    Args:
        a2a_server: The fixture with the Temporal server's address.
        a2a_stack: The fixture that closes what is started.

    Returns:
        A function: `await a2a_serve(*agents, **options)` takes the options of `serve`, and gives a `Served`.
    """

    async def start(*agents: type, **options: Any) -> Served:
        started: list[Served] = []
        a2a_stack.push_async_callback(_free_locks, started)  # Pushed first, so that it runs after the worker stops.
        started.append(await a2a_stack.enter_async_context(serve(a2a_server, *agents, **options)))
        return started[0]

    return start


async def _free_locks(started: list[Served]) -> None:
    """A lock's name is shared by the whole server, so one that a test leaves held would block the next test."""
    for served in started:
        queue = names.side_queue_of(served.task_queue)
        running_locks = f"WorkflowType = '{names.LOCK_WORKFLOW}' AND ExecutionStatus = 'Running'"
        async for run in served.client.list_workflows(running_locks):
            if run.task_queue == queue:
                with contextlib.suppress(RPCError):  # It has just ended by itself.
                    await served.client.get_workflow_handle(run.id).terminate(reason="The test ended.")
