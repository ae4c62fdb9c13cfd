"""The examples and tables of docs/protocol.md and docs/extension.md."""

import re

from tests.contract.agents import Survey
from tests.support.protocol_pages import EXTENSION
from tests.support.rpc import extension, said


async def test_the_example_answer_counts_for_the_question_that_it_names_and_no_other(bridge, rpc):
    client = rpc((await bridge(Survey)).url)
    task = await client.send("hats")
    [example] = re.findall(r"```json\n(.*?)```", EXTENSION, re.S)
    body = example.replace("TASK", task["id"]).replace("QUESTION", extension(task)["question"]["id"])
    assert said((await client.http.post(client.url, content=body)).json()["result"]["task"]) == "Which size?"
    assert "error" in (await client.http.post(client.url, content=body.replace('"m2"', '"m3"'))).json()
