import asyncio
from pathlib import Path

from tests.contract import agents as contract
from tests.support.rpc import said, state, text


async def test_a_question_outlives_the_bridge_and_the_worker(processes, rpc, tmp_path):
    target, ledger = Path(contract.__file__), tmp_path / "ledger"
    processes.env["LEDGER"] = str(ledger)
    worker, bridge = await asyncio.gather(processes.worker(target), processes.bridge(target))
    survey = rpc(f"{bridge.url}/agents/survey")
    task = await survey.send("shirt")
    await survey.answer(task, "red")
    asked = await survey.until(task, lambda now: said(now) == "Which size?")
    claim = await rpc(f"{bridge.url}/agents/claims").send({"reference": "r-1", "amount": 5})
    await asyncio.gather(worker.kill(), bridge.kill())

    _, bridge = await asyncio.gather(processes.worker(target), processes.bridge(target))
    survey, claims = rpc(f"{bridge.url}/agents/survey"), rpc(f"{bridge.url}/agents/claims")
    assert await survey.get(task) == asked
    async with survey.subscribe(task) as stream:
        assert (await anext(stream))["task"] == asked
        await survey.answer(task, "large")
        assert state((await stream.rest())[-1]["statusUpdate"]) == "completed"
    done = await survey.get(task)
    assert (text(done), len(done["history"])) == ("shirt: red, large", 5)
    await claims.answer(claim, "yes")
    await claims.until(claim, "completed")
    assert ledger.read_text() == "r-1\n"
