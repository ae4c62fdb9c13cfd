# ruff: noqa: F401
from tests.support.fixtures.console import served
