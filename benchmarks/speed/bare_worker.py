"""A worker without the plugin: `python -m benchmarks.speed.bare_worker REMOTE_URL`."""

import os
import sys

import httpx
import uvloop
from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from .bare import Nothing, OneCall
from .load import message


async def main(remote: str) -> None:
    http = httpx.AsyncClient(headers={"A2A-Version": "1.0"}, timeout=60)

    @activity.defn
    async def call(text: str) -> str:
        request = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message(text)}}
        reply = (await http.post(remote, json=request)).json()
        return str(reply["result"]["task"]["artifacts"][0]["parts"][0]["text"])

    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    worker = Worker(client, task_queue="bare", workflows=[Nothing, OneCall], activities=[call])
    print("Polling bare")
    await worker.run()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1]))
