import pytest

from .receivers import Receiver


@pytest.fixture
def receiver(stack):
    """`await receiver(status=200)` listens until the test ends."""
    return lambda status=200: Receiver(status).start(stack)
