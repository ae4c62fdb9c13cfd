"""How cost grows with size, and what a refused body costs: `python -m benchmarks.sizes`.

The bridge, the worker and the client share this process. Time is its CPU time, so other work on the machine matters
little; Temporal's own is not counted.
"""

import asyncio
import base64
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import httpx
from temporalio import workflow

from a2a_temporal import agent, current_task, testing
from a2a_temporal.settings import Settings

ROUNDS = 3
MB = 1_000_000


@agent(name="sized")
@workflow.defn(sandboxed=False)  # The sandbox would import this module again, which costs the same at every size.
class Sized:
    """Gives its input back, or streams as many chunks as a number says."""

    @workflow.run
    async def run(self, value: Any) -> Any:
        if not isinstance(value, int):
            return value
        for n in range(value):
            current_task().add_artifact("token ", artifact_id="answer", append=n > 0)
        return None


def _file(size: int) -> list[Any]:
    return [{"text": "A file"}, {"raw": base64.b64encode(bytes(size)).decode()}]


CASES: list[tuple[str, str, int, Callable[[int], list[Any]]]] = [
    ("characters of text", "SendMessage", 50_000, lambda n: [{"text": "Grüße 日本 " * (n // 9)}]),
    ("bytes of a file", "SendMessage", 100_000, _file),
    ("parts", "SendMessage", 10, lambda n: [{"text": "A line"}] * n),
    ("rows of data", "SendMessage", 200, lambda n: [{"data": [{"sku": "a", "qty": row} for row in range(n)]}]),
    ("chunks streamed", "SendStreamingMessage", 30, lambda n: [{"data": n}]),
    ("chunks streamed, 0.3", "message/stream", 30, lambda n: [{"data": n}]),
    ("chunks streamed, first draft", "tasks/sendSubscribe", 30, lambda n: [{"data": n}]),
]


async def cost(http: httpx.AsyncClient, url: str, method: str, parts: list[Any]) -> float:
    """The least of a few rounds, in milliseconds."""
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": {"parts": parts}}}).encode()
    costs = []
    for _ in range(ROUNDS):
        began = time.process_time()
        reply = (await http.post(url, content=body)).content
        costs.append(time.process_time() - began)
        if b'"TASK_STATE_COMPLETED"' not in reply and b'"completed"' not in reply:
            raise SystemExit(f"{method} did not complete: {reply[-500:]!r}")
    return min(costs) * 1000


async def overflow(url: str, megabytes: int) -> bytes:
    """Sends a body of no stated length, all of it, whatever the bridge says. Gives the status line."""
    address = urlsplit(url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    writer.write(b"POST / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n")
    chunk = b"%x\r\n%b\r\n" % (MB, b" " * MB)
    for _ in range(megabytes):
        writer.write(chunk)
        await writer.drain()
    status = await reader.readline()
    writer.close()
    return status.strip()


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MB


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings.model_validate({"blob_store": {"folder": folder}})
        async with (
            testing.TemporalServer() as server,
            testing.serve(server.address, Sized, settings=settings) as served,
            httpx.AsyncClient(timeout=120, trust_env=False) as http,
        ):
            await cost(http, served.url, "SendMessage", [{"text": "Warm up"}])
            before = peak_megabytes()
            for size in (20, 200, 2_000):
                status = (await overflow(served.url, size)).decode()
                print(f"A body of {size:,} MB: {status}; peak memory is up {peak_megabytes() - before:.0f} MB")
            print(f"\n{'CPU ms for':<40}{'1x':>8}{'10x':>8}{'100x':>8}")
            for what, method, usual, parts in CASES:
                costs = [await cost(http, served.url, method, parts(usual * times)) for times in (1, 10, 100)]
                print(f"{f'{usual:,} {what}':<40}" + "".join(f"{each:8.0f}" for each in costs))


if __name__ == "__main__":
    asyncio.run(main())
