# ruff: noqa: F401
from tests.support.fixtures.transports import bridge, http, no_internal_errors
