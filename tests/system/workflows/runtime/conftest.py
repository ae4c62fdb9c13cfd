# ruff: noqa: F401
from tests.support.fixtures.scripted import direct, scripted
