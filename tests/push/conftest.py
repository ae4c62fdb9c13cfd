import pytest

from a2a_temporal.bridge import webhooks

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
