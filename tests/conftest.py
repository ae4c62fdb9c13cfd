import asyncio
import contextlib
import gc
import os
import shutil
import signal
import uuid

import pytest
from temporalio.client import Client

from a2a_temporal import Settings
from a2a_temporal.history import attributes
from a2a_temporal.testing import TemporalServer
from a2a_temporal.testing.serving import running

from .support.intervals import SECONDS
from .support.processes import Processes
from .support.rpc import PATIENCE, Rpc
from .support.sandbox import CHECK_ONCE
from .support.servers import FRUGAL_GO, ONE_PARTITION, PROMPT_DELETION, VISIBILITY_LAG, VISIBILITY_LIMIT

pytest_plugins = ["a2a_temporal.testing.fixtures"]

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.update(FRUGAL_GO)


def missing(program):
    return not shutil.which(program)


def pytest_collection_modifyitems(config, items):
    """Leaves out the tests that need a program which this machine lacks. CI installs them all."""

    def can_run(item):
        needed = [program for mark in item.iter_markers("needs") for program in mark.args]
        return not any(map(missing, needed + ["chromium"] * ("browser" in item.fixturenames)))

    config.hook.pytest_deselected(items=[item for item in items if not can_run(item)])
    items[:] = filter(can_run, items)


def pytest_terminal_summary(terminalreporter):
    if absent := list(filter(missing, ("chromium", "curl", "git", "java", "npm"))):
        terminalreporter.write_line(f"Not run: the tests that need {', '.join(absent)} on PATH.", yellow=True)


@pytest.fixture(autouse=True)
def small_heap():
    """Collecting what earlier tests left, on a workflow's thread, takes long enough to trip the deadlock detector."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def temporal():
    """The address of a server that allows as few list and count calls as a production cluster does.

    `TEST_TEMPORAL_ADDRESS` names a server that is already running, to use instead.
    """
    address = os.environ.get("TEST_TEMPORAL_ADDRESS")
    if address:
        with contextlib.closing(asyncio.new_event_loop()) as loop:
            loop.run_until_complete(attributes.register(loop.run_until_complete(Client.connect(address))))
        yield address
        return
    with running(TemporalServer(dynamic_config=ONE_PARTITION | PROMPT_DELETION | VISIBILITY_LIMIT)) as address:
        yield address


@pytest.fixture(scope="session")
def lagging_temporal():
    """The same, with lists that are about a second behind. If a test asks for it, `serve` and `processes` use it."""
    with running(TemporalServer(dynamic_config=ONE_PARTITION | VISIBILITY_LIMIT | VISIBILITY_LAG)) as address:
        yield address


@pytest.fixture
def a2a_server(request):
    return request.getfixturevalue("lagging_temporal" if "lagging_temporal" in request.fixturenames else "temporal")


@pytest.fixture
def intervals(monkeypatch):
    """`intervals(outbox_linger=0.1)` sets waits of the product, in this process, until the test ends."""

    def change(**seconds):
        for name, value in seconds.items():
            monkeypatch.setattr(SECONDS[name], value)

    return change


@pytest.fixture
def stack(a2a_stack):
    return a2a_stack


@pytest.fixture
def serve(a2a_serve):
    """`await serve(*agents, **options)`, as `a2a_temporal.testing.serve`, until the test ends."""

    def start(*agents, settings=None, plugins=(), **options):
        settings = settings or Settings()
        # On a busy machine a worker is slow, and must not pass for absent.
        waits = {"max_queued_wait", "max_cancel_wait"} - settings.model_fields_set
        settings = settings.model_copy(update=dict.fromkeys(waits, PATIENCE))
        if "max_visibility_calls" not in settings.model_fields_set:  # Tests list far more often than people do.
            settings = settings.model_copy(update={"max_visibility_calls": 9})
        return a2a_serve(*agents, settings=settings, plugins=[*plugins, CHECK_ONCE], **options)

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
async def processes(a2a_server, tmp_path, stack):
    return await stack.enter_async_context(Processes(a2a_server, tmp_path, f"test-{uuid.uuid4().hex[:12]}"))
