"""The examples and tables of docs/protocol.md and docs/extension.md."""

import asyncio
import json
import re
from pathlib import Path

from a2a_temporal.bridge.transports.refusals import CODES
from a2a_temporal.settings import Settings

from ..contract.agents import Echo, Survey
from ..support.rpc import extension, said, text

PROTOCOL, EXTENSION = [
    (Path(__file__).parents[2] / "docs" / f"{name}.md").read_text("utf-8") for name in ("protocol", "extension")
]


async def test_the_curl_examples_work(bridge):
    [example] = re.findall(r"```sh\n(.*?)```", PROTOCOL, re.S)
    script = example.replace("http://127.0.0.1:8000", f"--noproxy '*' -s -w '\\n' {(await bridge(Echo)).url}")
    shell = await asyncio.create_subprocess_shell(script, stdout=asyncio.subprocess.PIPE)
    jsonrpc, rest = map(json.loads, (await shell.communicate())[0].splitlines())
    assert text(jsonrpc["result"]["task"]) == text(rest["task"]) == "hi"


async def test_the_example_answer_counts_for_the_question_that_it_names_and_no_other(bridge, rpc):
    client = rpc((await bridge(Survey)).url)
    task = await client.send("hats")
    [example] = re.findall(r"```json\n(.*?)```", EXTENSION, re.S)
    body = example.replace("TASK", task["id"]).replace("QUESTION", extension(task)["question"]["id"])
    assert said((await client.http.post(client.url, content=body)).json()["result"]["task"]) == "Which size?"
    assert "error" in (await client.http.post(client.url, content=body.replace('"m2"', '"m3"'))).json()


def test_the_tables_state_the_real_defaults_and_codes():
    defaults = Settings().model_dump(include={"limits", "cards", "grpc"})
    stated = re.findall(r"^\| `(limits|cards|grpc)\.(\w+)` \| (\S+) \|", PROTOCOL, re.M)
    assert {
        (table, key): json.loads(value.replace(",", "").replace("none", "null")) for table, key, value in stated
    } == {(table, key): value for table, values in defaults.items() for key, value in values.items()}
    errors = re.findall(r"^\| `(\w+)` \| (-\d+) \| (\d+) \| `(\w+)` \|", PROTOCOL, re.M)
    assert errors
    assert all(CODES[reason] == (int(code), int(status), grpc) for reason, code, status, grpc in errors)
