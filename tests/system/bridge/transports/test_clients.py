"""Whole conversations from clients that others wrote."""

import asyncio
import json
import os
import uuid
from pathlib import Path

import grpc
import httpx
import pytest
from a2a import types as sdk
from a2a.client import A2ACardResolver, ClientCallContext, ClientConfig, ClientFactory
from a2a.utils.errors import TaskNotFoundError
from a2a.utils.signing import create_signature_verifier

from a2a_temporal.settings import Settings
from tests.contract.agents import Echo, Survey
from tests.support.environments import node_environment, python_environment, with_node_modules
from tests.support.key_files import key_files
from tests.support.rpc import PATIENCE, message, text

HERE = Path(__file__).parent
KEY = "shop-key"
CONVERSATION = {
    "questions": ["Which colour?", "Which size?"],
    "results": ["帽子 👒: rød, كبير"] * 2,
    "cancelled": [True, True],
    "missing": True,
}


@pytest.fixture
async def survey(serve, tmp_path):
    """Its address, a caller's key, and the public key of its card. Keep-alive comments fall between all events."""
    private, public = key_files(tmp_path)
    settings = Settings(
        callers={"shop": {"api_key": KEY}},
        cards={"signing_key": private},
        grpc={"port": 0},
        limits={"keep_alive_seconds": 0.01},
    )
    return (await serve(Echo, Survey, settings=settings)).url_of("survey"), KEY, public


async def run(*command):
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*map(str, command), stdout=pipe, stderr=pipe, env=env)
    try:
        output, errors = await asyncio.wait_for(process.communicate(), PATIENCE * 2)
    finally:
        if process.returncode is None:
            process.kill()
    assert process.returncode == 0, errors.decode()
    return output.decode()


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON", "GRPC"])
async def test_the_python_sdk_holds_a_conversation(survey, stack, binding):
    url, key, public = survey
    http = await stack.enter_async_context(httpx.AsyncClient(timeout=PATIENCE, trust_env=False))
    verify = create_signature_verifier(lambda *_: public.read_bytes(), ["ES256"])
    card = await A2ACardResolver(http, url).get_agent_card(signature_verifier=verify)
    options = {
        "httpx_client": http,
        "supported_protocol_bindings": [binding],
        "grpc_channel_factory": lambda address: grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]),
    }
    plain, streaming = (ClientFactory(ClientConfig(streaming=on, **options)).create(card) for on in (False, True))
    for client in (plain, streaming):
        stack.push_async_callback(client.close)
    known = {"context": ClientCallContext(service_parameters={"Authorization": f"Bearer {key}"})}

    async def say(client, words, task_id=None):
        said = sdk.Message(message_id=str(uuid.uuid4()), role="ROLE_USER", parts=[{"text": words}], task_id=task_id)
        events = client.send_message(sdk.SendMessageRequest(message=said), **known)
        return [getattr(event, event.WhichOneof("payload")) async for event in events]

    first = await say(streaming, "帽子 👒")
    second = await say(plain, "rød", first[0].id)
    done = await say(streaming, "كبير", first[0].id)
    read = await plain.get_task(sdk.GetTaskRequest(id=first[0].id), **known)
    assert [each[-1].status.message.parts[0].text for each in (first, second)] == CONVERSATION["questions"]
    assert [each.parts[0].text for each in (done[-2].artifact, read.artifacts[0])] == CONVERSATION["results"]

    [other] = await say(plain, "caps")
    events = streaming.subscribe(sdk.SubscribeToTaskRequest(id=other.id), **known)
    await anext(events)
    cancelled = await plain.cancel_task(sdk.CancelTaskRequest(id=other.id), **known)
    seen = [event async for event in events][-1].status_update
    assert cancelled.status.state == seen.status.state == sdk.TaskState.TASK_STATE_CANCELED
    with pytest.raises(TaskNotFoundError):
        await plain.get_task(sdk.GetTaskRequest(id="nope"), **known)


async def test_the_python_sdk_of_03_holds_a_conversation(survey):
    python = await asyncio.to_thread(python_environment, "a2a-sdk[signing]==0.3.26", "cryptography")
    assert json.loads(await run(python, "-I", HERE / "sdk03_client.py", *survey)) == CONVERSATION


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
@pytest.mark.needs("npm")
async def test_the_javascript_sdk_holds_a_conversation(survey, tmp_path, binding):
    packages = await asyncio.to_thread(node_environment, "@a2a-js/sdk@1.3.0")
    folder = with_node_modules(packages, tmp_path / "client", HERE / "js_client.mjs")
    assert json.loads(await run("node", folder / "js_client.mjs", *survey, binding)) == CONVERSATION


@pytest.mark.parametrize("program", [pytest.param(each, marks=pytest.mark.needs(each)) for each in ("curl", "java")])
async def test_plain_http_clients_work_with_their_defaults(serve, tmp_path, caplog, program):
    url, files = (await serve(Echo)).url, []
    for method in ("SendMessage", "SendStreamingMessage"):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": message("Zoë & 日本 + 100%")}}
        files.append(tmp_path / method)
        files[-1].write_text(json.dumps(request, ensure_ascii=False, indent=2), "utf-8")
    if program == "java":
        sent, streamed = (await run("java", HERE / "Post.java", url, *files)).split("\n", 1)
    else:
        sent, streamed = [await run("curl", url, "-d", f"@{file}") for file in files]
    assert text(json.loads(sent)["result"]["task"]) == "Zoë & 日本 + 100%"
    assert "Zoë & 日本 + 100%" in streamed
    assert "TASK_STATE_COMPLETED" in streamed.strip().splitlines()[-1]
    assert "upgrade" not in caplog.text
