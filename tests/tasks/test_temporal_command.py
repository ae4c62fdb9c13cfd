import asyncio
import json
import shutil

import pytest

from a2a_temporal.devserver.executable import temporal_executable

from ..support.rpc import extension, said, state, text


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


async def test_a_malformed_signal_is_recorded_as_refused_and_harms_nothing(scripted):
    task = await scripted.play(["ask", "Well?"])
    handle = scripted.workflow(task)
    values = [["yes"], [7], [b"\xff"], [[]], [{"txet": "yes"}], [{"text": 1}], [{"reason": []}], [{}, {}]]
    for name in ("a2a.input", "a2a.cancel", "a2a.escalate"):
        for value in values:
            await handle.signal(name, args=value)
    await handle.signal("a2a.input")
    refused = 3 * len(values) + 1
    now = await scripted.until(task, lambda now: extension(now)["sequence"] == extension(task)["sequence"] + refused)
    assert (state(now), "stalled" in extension(now), "flagged" in extension(now)) == ("input-required", False, False)
    assert text(await scripted.answer(task, "fine")) == "fine"


async def test_temporals_ui_shows_the_state_and_the_question_as_text(scripted):
    task = await scripted.play(["ask", "Pay ![x](http://example.com/x.png)?"])
    described = await scripted.workflow(task).describe()
    assert described.search_attributes["A2AState"] == ["input-required"]
    details = (await scripted.workflow(task).query("__temporal_workflow_metadata")).current_details
    assert "input-required" in details
    assert r"Pay \!\[x\]\(http" in details
