"""Fixtures for pytest and pytest-asyncio. In conftest.py: `pytest_plugins = ["a2a_temporal.testing.fixtures"]`."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any

import pytest
import pytest_asyncio
from temporalio.client import Interceptor, OutboundInterceptor, Plugin, StartWorkflowInput, WorkflowHandle
from temporalio.plugin import SimplePlugin
from temporalio.service import RPCError

from ..contracts import names
from ..devserver.server import TemporalServer
from .serving import Served, running, serve


@pytest.fixture(scope="session")
def a2a_server() -> Iterator[str]:
    """Runs an embedded Temporal server, which all the tests of one process share.

    Yields:
        Its address, as `HOST:PORT`. The search attributes are registered.
    """
    with running(TemporalServer()) as address:
        yield address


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

    async def start(*agents: type, plugins: Sequence[Plugin] = (), **options: Any) -> Served:
        locks = _JoinedLocks()
        a2a_stack.push_async_callback(locks.free)  # Pushed first, so that it runs after the worker stops.
        plugins = [*plugins, SimplePlugin("a2a-temporal-testing", interceptors=[locks])]
        locks.served = await a2a_stack.enter_async_context(serve(a2a_server, *agents, plugins=plugins, **options))
        return locks.served

    return start


class _JoinedLocks(Interceptor):
    """Notes the locks that a test's worker joins. All tests share a lock's name, so one left held blocks the next."""

    def __init__(self) -> None:
        self.served: Served | None = None
        self._ids: set[str] = set()

    def intercept_client(self, next: OutboundInterceptor) -> OutboundInterceptor:
        return _NoteLocks(next, self._ids)

    async def free(self) -> None:
        """Ends those whose holder was on the test's task queue."""
        if not self.served:
            return
        for lock_id in self._ids:
            lock = self.served.client.get_workflow_handle(lock_id)
            with contextlib.suppress(RPCError):  # It has ended by itself.
                description = await lock.describe()
                if description.task_queue == names.side_queue_of(self.served.task_queue):
                    await lock.terminate(reason="The test ended.")


class _NoteLocks(OutboundInterceptor):
    """Adds the id of each lock that the client joins to a set."""

    def __init__(self, next: OutboundInterceptor, ids: set[str]) -> None:
        super().__init__(next)
        self._ids = ids

    async def start_workflow(self, input: StartWorkflowInput) -> WorkflowHandle[Any, Any]:
        if input.workflow == names.LOCK_WORKFLOW:
            self._ids.add(input.id)
        return await super().start_workflow(input)
