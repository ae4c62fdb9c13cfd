# ruff: noqa: F401
from tests.support.fixtures.webhooks import head_start, linger, receiver
