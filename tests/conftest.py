import gc
import shutil
import signal
import uuid

import pytest

from a2a_temporal import Settings

from .support.processes import Processes
from .support.rpc import PATIENCE, Rpc

pytest_plugins = ["a2a_temporal.testing.fixtures"]

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
def temporal(a2a_server):
    return a2a_server


@pytest.fixture
def stack(a2a_stack):
    return a2a_stack


@pytest.fixture
def serve(a2a_serve):
    """`await serve(*agents, **options)`, as `a2a_temporal.testing.serve`, until the test ends."""

    def start(*agents, settings=None, **options):
        settings = settings or Settings()
        # On a busy machine a worker is slow, and must not pass for absent.
        waits = {"max_queued_wait", "max_cancel_wait"} - settings.model_fields_set
        settings = settings.model_copy(update=dict.fromkeys(waits, PATIENCE))
        return a2a_serve(*agents, settings=settings, **options)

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
