# ruff: noqa: F401
from tests.support.fixtures.delegation import desk, scripted
