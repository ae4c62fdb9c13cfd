# ruff: noqa: F401
from tests.support.fixtures.cli import cli, run, served
from tests.support.fixtures.relay import relay
