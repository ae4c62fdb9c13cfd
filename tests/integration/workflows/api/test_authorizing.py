"""Replies to `require_auth`, from clients that use one message id for everything."""

import uuid

import pytest

from tests.support.agents.people import SignIn
from tests.support.rpc import said, text


@pytest.mark.parametrize("draft", [False, True])
async def test_a_repeated_credential_is_dropped_and_the_next_answer_is_not(serve, rpc, draft):
    served = await serve(SignIn)
    client, name = rpc(served.url), str(uuid.uuid4())

    async def send(words, task=None):
        if not draft:
            return await client.send(words, messageId=name, **({"taskId": task["id"]} if task else {}))
        params = {"id": name, "message": {"role": "user", "parts": [{"type": "text", "text": words}]}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tasks/send", "params": params}
        return (await client.http.post(served.url, json=body)).json()["result"]

    task = await send("go")
    assert [said(await send("s3cret", task)) for _ in range(2)] == ["Pay it?", "Pay it?"]
    assert text(await send("yes", task)) == "signed in by anonymous, yes"
    [run] = [each async for each in served.client.list_workflows(f"TaskQueue = '{served.task_queue}'")]
    history = await served.client.get_workflow_handle(run.id).fetch_history()
    assert b"s3cret" not in b"".join(event.SerializeToString() for event in history.events)
