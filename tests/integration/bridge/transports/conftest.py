# ruff: noqa: F401
from tests.support.fixtures.transports import binding, bridge, connect, http, no_internal_errors
