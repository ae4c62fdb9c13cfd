import asyncio
import json
import shutil

import pytest

from a2a_temporal.devserver.executable import temporal_executable
from tests.support.rpc import extension, said


@pytest.fixture
def command(temporal):
    async def run(verb, task, name, value=None):
        arguments = ["workflow", verb, "--address", temporal, "-w", task["id"], "--name", name, "-o", "json"]
        arguments += [] if value is None else ["--input", json.dumps(value)]
        program = shutil.which("temporal") or await temporal_executable()
        process = await asyncio.create_subprocess_exec(program, *arguments, stdout=asyncio.subprocess.PIPE)
        output, _ = await process.communicate()
        assert process.returncode == 0
        return json.loads(output)["queryResult"][0] if verb == "query" else None

    return run


async def test_the_temporal_command_reads_answers_escalates_and_cancels(scripted, command):
    task = await scripted.play(["ask", "One?"], ["ask", "Two?"], ["ask", "Three?"])
    status = await command("query", task, "a2a.status")
    assert (status["state"], status["message"], status["question"]["id"]) == ("input-required", "One?", "q1")
    assert await command("query", task, "a2a.task") == task

    await command("signal", task, "a2a.input", {"text": "a"})
    await scripted.until_it_says(task, "Two?")
    await command("signal", task, "a2a.input", {"data": "b"})
    await scripted.until_it_says(task, "Three?")
    await command("signal", task, "a2a.escalate", {"reason": "slow"})
    flag = extension(await scripted.until(task, lambda now: "flagged" in extension(now)))["flagged"]
    assert (flag["reason"], flag["by"]) == ("slow", "temporal")
    await command("signal", task, "a2a.cancel", {"reason": "enough"})
    assert said(await scripted.until(task, "canceled")) == "enough"
    assert (await command("query", task, "a2a.status"))["state"] == "canceled"
