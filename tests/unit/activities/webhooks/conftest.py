# ruff: noqa: F401
from tests.support.fixtures.resolver import names
