"""What other callers feel while a bridge and a worker handle the largest messages."""

import asyncio
import json
import signal
import time
import uuid
from collections.abc import Callable

import httpx

from a2a_temporal.settings import Settings

from ..rig import Rig
from .load import Caller, Work, seconds

_AGENTS = "benchmarks.speed.large_agents"
_BYTES = Settings().limits.body_bytes - 200
_VALUES = Settings().limits.values - 20
_ROW = b'{"sku":"a","qty":1.5}'


def _text(letter: str) -> bytes:
    return b'{"text":"%b"}' % (letter.encode() * (_BYTES // len(letter.encode())))


def _data(item: bytes, count: int) -> bytes:
    return b'{"data":[%b%b]}' % ((item + b",") * (count - 1), item)


# What is sent, to which agent, its one part, and what the reply must hold.
_CASES: list[tuple[str, str, Callable[[], bytes], bytes]] = [
    ("Nothing large", "any", lambda: _data(b"0", 1), b"STATE_COMPLETED"),
    ("16 MB of ASCII text", "echo", lambda: _text("x"), b"STATE_COMPLETED"),
    ("16 MB of Chinese text", "echo", lambda: _text("中"), b"STATE_COMPLETED"),
    ("100,000 values in rows", "any", lambda: _data(_ROW, _VALUES // 3), b"STATE_COMPLETED"),
    ("100,000 values, as a Message", "message", lambda: _data(b"0", _VALUES), b"STATE_COMPLETED"),
    ("Refused: 8 million zeros", "any", lambda: _data(b"0", _BYTES // 2), b"limits.values"),
    ("Refused: those, inside text", "any", lambda: b'{"text":"[%b0]"}' % (b"0," * (_BYTES // 2)), b"limits.values"),
]


async def large(rig: Rig) -> None:
    """The largest messages, each on a new bridge and worker with a blob store: seconds, and peak megabytes"""
    await rig.start_temporal()
    config = rig.folder / "large.toml"
    config.write_text(f"[blob_store]\nfolder = {json.dumps(str(rig.folder / 'blobs'))}\n")
    columns = ("reply", "/healthz", "echo", "bridge MB", "worker MB")
    print(f"  {'':<32}" + "".join(f"{name:>11}" for name in columns))
    wrong = []
    for what, agent, part, expected in _CASES:
        reply, figures = await _measure(rig, [_AGENTS, "--config", str(config)], agent, part())
        print(f"  {what:<32}" + "".join(f"{figure:11.2f}" for figure in figures), flush=True)
        if expected not in reply:
            wrong.append(f"{what}: the reply lacks {expected!r}: {reply[:200]!r}")
    if wrong:
        raise SystemExit("\n".join(wrong))


async def _measure(rig: Rig, arguments: list[str], agent: str, part: bytes) -> tuple[bytes, list[float]]:
    """The reply. And the time to it, the worst time of each probe meanwhile, and each process's peak memory."""
    bridge, worker = await asyncio.gather(rig.bridge(*arguments), rig.worker(*arguments))
    echo = Caller(bridge, "echo")
    await echo.send()
    body = b'{"message":{"messageId":"%b","parts":[%b]}}' % (uuid.uuid4().hex.encode(), part)
    async with httpx.AsyncClient(base_url=bridge.url, timeout=120, trust_env=False) as http:

        async def health() -> None:
            (await http.get("/healthz")).raise_for_status()

        async def send() -> tuple[bytes, float]:
            began = time.perf_counter()
            reply = await http.post(f"/agents/{agent}/message:send", content=body)
            return reply.content, time.perf_counter() - began

        sending = asyncio.create_task(send())
        worst = await asyncio.gather(_worst(health, sending), _worst(echo.send, sending))
    reply, taken = await sending
    figures = [taken, *worst, bridge.megabytes(), worker.megabytes()]
    await asyncio.gather(bridge.stop(), worker.stop(signal.SIGTERM))
    return reply, figures


async def _worst(probe: Work, sending: asyncio.Task[tuple[bytes, float]]) -> float:
    times = [await seconds(probe)]
    while not sending.done():
        await asyncio.sleep(0.02)
        times.append(await seconds(probe))
    return max(times)
