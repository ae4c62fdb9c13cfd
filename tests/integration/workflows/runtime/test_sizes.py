import base64
import os

from a2a_temporal import Settings
from tests.support.agents.scripted import Greeter
from tests.support.rpc import extension, refusal, said, state, text

FILE = [{"raw": base64.b64encode(os.urandom(3_000_000)).decode(), "filename": "scan.pdf"}]
FORTY_CHUNKS = "".join(chr(ord("a") + n % 26) * 100_000 for n in range(40))


async def test_a_blob_store_carries_large_input_and_output(serve, rpc, direct, tmp_path):
    settings = Settings(blob_store={"folder": tmp_path})
    reply = await rpc((await serve(Greeter, settings=settings)).url).send(FILE)
    assert reply["parts"][0]["text"].startswith("1 parts, 3000000 bytes")
    scripted = await direct(settings=settings)
    task = await scripted.play(["large", 40, 100_000], "continue", ["large", 1, 3_000_000])
    assert (state(task), text(task) == FORTY_CHUNKS + "a" * 3_000_000) == ("completed", True)
    fresh = await direct(settings=settings, task_queue=scripted.served.task_queue, start_worker=False)
    assert await fresh.get(task) == task


async def test_without_a_blob_store_what_is_too_large_names_size_limit_and_setting(serve, rpc, scripted):
    error = await refusal(rpc((await serve(Greeter)).url).send(FILE))
    assert all(word in error.message for word in ("takes 4,000,", "1,500,000", "blob_store")), error

    task = await scripted.play(["chunk", "kept"], ["large", 1, 3_000_000])
    assert (state(task), text(task), extension(task)["failure"]["kind"]) == ("failed", "kept", "limit")
    assert all(word in said(task) for word in ("takes 3,000,", "1,500,000", "blob_store"))

    task = await scripted.play(["large", 20, 100_000], "continue")
    assert (state(task), "blob_store" in said(task), len(text(task))) == ("failed", True, 2_000_000)


async def test_a_burst_larger_than_one_call_to_temporal_is_spread_out(scripted):
    task = await scripted.play(["large", 40, 100_000])
    assert (state(task), text(task) == FORTY_CHUNKS) == ("completed", True)


async def test_a_chatty_agent_fails_with_a_reason_before_temporal_terminates_it(direct):
    scripted = await direct(settings=Settings(max_history_events=30))
    task = await scripted.play("chatter")
    assert (state(task), "30 events (max_history_events)" in said(task)) == ("failed", True)
    scripted = await direct(settings=Settings(max_history_bytes=1_000_000))
    task = await scripted.play(["large", 20, 100_000])
    assert (state(task), "max_history_bytes" in said(task), text(task)[:1]) == ("failed", True, "a")
