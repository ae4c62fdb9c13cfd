import os
import signal

from a2a_temporal.settings import Settings
from tests.support.fixtures.executors import CALLERS, SCRIPTED, calls, verbs
from tests.support.paths import ROOT
from tests.support.rpc import eventually, extension, refusal, said, state, text


async def test_after_a_kill_waits_go_on_and_a_turn_escalates_unless_it_is_safe_to_repeat(
    serve, rpc, processes, tmp_path
):
    table = f'executor = "{SCRIPTED}"\nheartbeat_timeout = 5\n'
    (tmp_path / "a.toml").write_text(f"[executors.unsafe]\n{table}[executors.safe]\n{table}idempotent = true\n")
    adopted = {"executor": SCRIPTED, "heartbeat_timeout": 5}
    settings = Settings(executors={"unsafe": adopted, "safe": adopted | {"idempotent": True}}, callers=CALLERS)
    served = await serve(settings=settings, task_queue=processes.task_queue, start_worker=False)
    unsafe, safe = (rpc(served.url_of(name), "ann-key") for name in ("unsafe", "safe"))
    ops = rpc(served.url_of("unsafe"), "ops-key")
    a, b, c = folders = [tmp_path / name for name in "abc"]
    for folder in folders:
        folder.mkdir()
    processes.env["PYTHONPATH"] = str(ROOT)
    worker = await processes.worker("--config", "a.toml")
    waiting = await unsafe.send(f"recall {a}")
    cut = await unsafe.until(await unsafe.send(f"slow {b}", wait=False), text)
    repeated = await safe.until(await safe.send(f"slow {c}", wait=False), text)

    await worker.kill()
    for folder in folders:
        (folder / "go").touch()
    async with served.worker():
        await unsafe.until(await unsafe.answer(waiting, "first"), lambda now: said(now) == "Question 1?")
        assert verbs(a) == ["execute"] * 2

        done = await safe.until(repeated, "completed")
        assert len(done["artifacts"]) == 1 and text(done) != text(repeated)
        assert len(calls(c)) == 2 and len(set(calls(c))) == 1  # Both attempts had one idempotency key.

        escalated = await unsafe.until(cut, "input-required")
        assert extension(escalated)["escalation"]["decisionId"] == "executor-turn"
        assert (verbs(b), text(escalated)) == (["execute"], text(cut))
        assert "operator" in (await refusal(unsafe.answer(cut, "retry"))).message
        done = await ops.until(await ops.answer(cut, "retry"), "completed")
        assert (state(done), len(done["artifacts"]), verbs(b)) == ("completed", 1, ["execute"] * 2)


async def test_a_turn_that_was_frozen_before_it_began_never_reaches_the_executor(serve, rpc, processes, tmp_path):
    (tmp_path / "a.toml").write_text(f'[executors.adopted]\nexecutor = "{SCRIPTED}"\n')
    settings = Settings(executors={"adopted": {"executor": SCRIPTED, "heartbeat_timeout": 5}})
    served = await serve(settings=settings, task_queue=processes.task_queue, start_worker=False)
    agent = rpc(served.url_of("adopted"))
    blocking, frozen = tmp_path / "blocking", tmp_path / "frozen"
    blocking.mkdir()
    frozen.mkdir()
    processes.env["PYTHONPATH"] = str(ROOT)
    worker = await processes.worker("--config", "a.toml")
    # One executor blocks the loop that all share, which holds the other turn just short of `execute`.
    await agent.send(f"block {blocking}", wait=False)
    await eventually(lambda: "blocking" in calls(blocking))
    task = await agent.send(f"finish {frozen}", wait=False)
    handle = served.client.get_workflow_handle(task["id"])

    async def beats():
        turns = (await handle.describe()).raw_description.pending_activities
        return turns and turns[0].last_heartbeat_time.seconds > turns[0].last_started_time.seconds + 1

    async def given_up():
        return not (await handle.describe()).raw_description.pending_activities

    await eventually(beats)
    os.kill(worker.pid, signal.SIGSTOP)
    await eventually(given_up)
    (blocking / "go").touch()
    os.kill(worker.pid, signal.SIGCONT)
    await agent.until(task, "input-required")
    assert state(await agent.answer(task, "retry")) == "completed"
    assert verbs(frozen) == ["execute"]
