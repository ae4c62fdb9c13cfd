"""A conversation with the survey agent through a2a-sdk 0.3. Arguments: its address, a key, the card's public key."""

import asyncio
import json
import sys
from pathlib import Path

import httpx
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory, create_text_message_object
from a2a.client.errors import A2AClientJSONRPCError
from a2a.types import TaskIdParams, TaskQueryParams
from a2a.utils import get_message_text
from a2a.utils.signing import create_signature_verifier


async def say(client, words, task=None):
    message = create_text_message_object(content=words)
    message.task_id = task and task.id
    return [task async for task, _ in client.send_message(message)][-1]


async def main(url, key, public_key):
    async with httpx.AsyncClient(headers={"X-API-Key": key}, timeout=90, trust_env=False) as http:
        verify = create_signature_verifier(lambda *_: Path(public_key).read_bytes(), ["ES256"])
        card = await A2ACardResolver(http, url).get_agent_card(signature_verifier=verify)
        plain, streaming = (
            ClientFactory(ClientConfig(httpx_client=http, streaming=on)).create(card) for on in (False, True)
        )
        first = await say(streaming, "帽子 👒")
        second = await say(plain, "rød", first)
        done = await say(streaming, "كبير", first)
        read = await plain.get_task(TaskQueryParams(id=done.id))
        other = TaskIdParams(id=(await say(plain, "caps")).id)
        events = streaming.resubscribe(other)
        await anext(events)
        cancelled = await plain.cancel_task(other)
        seen = [task async for task, _ in events][-1]
        try:
            await plain.get_task(TaskQueryParams(id="nope"))
        except A2AClientJSONRPCError as error:
            missing = error.error.code == -32001
    told = {
        "questions": [get_message_text(task.status.message) for task in (first, second)],
        "results": [task.artifacts[0].parts[0].root.text for task in (done, read)],
        "cancelled": [task.status.state == "canceled" for task in (cancelled, seen)],
        "missing": missing,
    }
    print(json.dumps(told))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
