import asyncio
import os
import sys

from a2a_temporal.devserver.server import free_port
from tests.support.paths import EXAMPLES
from tests.support.rpc import eventually, message, said, state


async def test_the_llm_agent_streams_its_tokens_and_remembers(temporal, stack, rpc, tmp_path):
    port = free_port()
    env = os.environ | {"TEMPORAL_ADDRESS": temporal, "PORT": str(port)}
    with (log := tmp_path / "assistant.log").open("w") as output:
        program = await asyncio.create_subprocess_exec(
            sys.executable, EXAMPLES / "assistant.py", env=env, stdout=output, stderr=output
        )
    stack.push_async_callback(program.wait)
    stack.callback(program.kill)
    await eventually(lambda: "Uvicorn running" in log.read_text() or program.returncode is not None, 120)
    assert program.returncode is None, log.read_text()
    assistant = rpc(f"http://127.0.0.1:{port}/agents/assistant")
    # Pydantic AI builds its schemas inside a worker's first task. On a busy machine that trips the deadlock detector,
    # and the stall ends a stream although Temporal's retry goes on.
    await assistant.until(await assistant.send("Hello", wait=False), "completed")

    async with assistant.stream("SendStreamingMessage", message=message("Do I need an umbrella?")) as stream:
        events = await stream.rest()

    updates = [event["statusUpdate"] for event in events if "statusUpdate" in event]
    *tokens, whole = [
        event["artifactUpdate"]["artifact"]["parts"][0]["text"] for event in events if "artifactUpdate" in event
    ]
    assert state(updates[-1]) == "completed", log.read_text()
    assert "Calling weather." in map(said, updates)
    assert len(tokens) > 5 and "".join(tokens) == whole == "It is sunny, so leave the umbrella at home."

    # The test model calls its tools only in a conversation that has had no reply yet.
    again = message("And tomorrow?", contextId=updates[-1]["contextId"])
    async with assistant.stream("SendStreamingMessage", message=again) as stream:
        updates = [event["statusUpdate"] for event in await stream.rest() if "statusUpdate" in event]
    assert state(updates[-1]) == "completed" and "Calling weather." not in map(said, updates)
