# ruff: noqa: F401
from tests.support.fixtures.transports import bridge, no_internal_errors
