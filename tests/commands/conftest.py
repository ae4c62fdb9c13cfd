import asyncio
import json
import re
from dataclasses import dataclass

import pytest
from typer.testing import CliRunner

from a2a_temporal.cli.main import app

from ..people.staff import key_of, staffed
from .agents import Files, Greeter, Parrot, Script, Shipping


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def task(self):
        return re.search(r"^Task (\S+)$", self.err, re.MULTILINE)[1]

    @property
    def complaint(self):
        """Standard error without the frame, colours and line breaks of a usage error."""
        return " ".join(re.sub(r"\x1b\[[\d;]*m|│", "", self.err).split())


@pytest.fixture
async def served(serve):
    return await serve(Parrot, Greeter, Shipping, Files, Script, settings=staffed())


@pytest.fixture
def run():
    """Runs the command in this process, which saves starting an interpreter for each."""

    async def invoke(*arguments, stdin=None, **env):
        env = {"A2A_TEMPORAL_KEY": None, "A2A_TEMPORAL_TOKEN": None, "NO_PROXY": "*"} | env
        result = await asyncio.to_thread(
            CliRunner().invoke, app, list(map(str, arguments)), input=stdin, env=env, catch_exceptions=False
        )
        return Ran(result.exit_code, result.stdout, result.stderr)

    return invoke


@pytest.fixture
def cli(run, served):
    """The command, as one of the staff, against the shared agents."""

    def invoke(*arguments, by="owner", stdin=None):
        return run(*arguments, stdin=stdin, A2A_TEMPORAL_URL=served.url, A2A_TEMPORAL_KEY=key_of(by))

    return invoke
