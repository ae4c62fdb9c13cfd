"""Runs `a2a-temporal check` in this process."""

import asyncio
import json

from typer.testing import CliRunner

from a2a_temporal.cli.main import app


async def run(*arguments):
    return await asyncio.to_thread(CliRunner().invoke, app, ["check", *map(str, arguments)], catch_exceptions=False)


async def report(*arguments):
    result = await run(*arguments, "--json")
    found = json.loads(result.stdout)
    assert result.exit_code == (0 if found["ok"] else 1)
    assert found["ok"] == (not found["errors"])
    return found
