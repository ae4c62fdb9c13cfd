import pytest

from a2a_temporal.bridge.webhooks import configs as webhooks
from a2a_temporal.workflows.builtin import outbox

from .receivers import Receiver


@pytest.fixture
def receiver(stack):
    """`await receiver(status=200)` listens until the test ends."""
    return lambda status=200: Receiver(status).start(stack)


@pytest.fixture(autouse=True)
def head_start(monkeypatch):
    """On a busy machine, the bridge would start outboxes that a test means the task to start."""
    monkeypatch.setattr(webhooks, "_HEAD_START_SECONDS", 600)
    return lambda seconds: monkeypatch.setattr(webhooks, "_HEAD_START_SECONDS", seconds)


@pytest.fixture(autouse=True)
def linger(monkeypatch):
    """Tests wait for an outbox to close, which it puts off after a change."""
    monkeypatch.setattr(outbox, "_LINGER_SECONDS", 0.001)
    return lambda seconds: monkeypatch.setattr(outbox, "_LINGER_SECONDS", seconds)
