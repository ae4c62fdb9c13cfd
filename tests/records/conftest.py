import asyncio
import json
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
from typer.testing import CliRunner

from a2a_temporal.cli.main import app
from a2a_temporal.settings import Settings

from ..contract.agents import Echo
from .agents import Clerk

DOCS = Path(__file__).parents[2] / "docs" / "records.md"
ROLES = {"sam": [], "maria": ["managers"], "finn": ["finance"], "olga": ["operators"], "eve": []}


def office():
    """Each caller's key is NAME-key. A tenant of their own keeps other tests' tasks out of their lists."""
    tenant = uuid.uuid4().hex[:8]
    callers = {name: {"api_key": f"{name}-key", "roles": roles, "tenant": tenant} for name, roles in ROLES.items()}
    push = {"allow_hosts": ["127.0.0.1"]}
    return Settings.model_validate({"callers": callers, "secret_key": "a-secret-for-tests-" * 2, "push": push})


def plan(*steps):
    return {"steps": list(steps)}


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def run(*arguments, **env):
    env = {"A2A_TEMPORAL_KEY": None, "A2A_TEMPORAL_TOKEN": None, "NO_PROXY": "*"} | env
    result = CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)
    return Ran(result.exit_code, result.stdout, result.stderr)


async def cli(served, by, *arguments):
    return await asyncio.to_thread(run, *arguments, A2A_TEMPORAL_URL=served.url, A2A_TEMPORAL_KEY=f"{by}-key")


@pytest.fixture
async def served(serve):
    return await serve(Clerk, Echo, settings=office())


@pytest.fixture
def clerk(served, rpc):
    """`clerk(name)` is that caller's client for the agent."""
    return lambda name="sam": rpc(served.url_of("clerk"), f"{name}-key")
