# ruff: noqa: F401
from tests.support.fixtures.records import clerk, served
