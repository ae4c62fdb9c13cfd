import asyncio
import logging
import uuid

from a2a_temporal import Settings, testing
from tests.contract.agents import Echo, Survey
from tests.support.rpc import eventually, extension, message, said, state, text


async def test_with_no_worker_reads_are_whole_and_sends_wait_for_one(serve, rpc):
    served = await serve(Survey, start_worker=False, settings=Settings(max_queued_wait=0.2))
    survey, context = rpc(served.url), str(uuid.uuid4())
    async with served.worker():
        asked, doomed = [await survey.send(topic, contextId=context) for topic in ("shirt", "sock")]

    assert await survey.get(asked) == asked
    new = await survey.send("hat", wait=False, contextId=context)
    assert (state(new), new["history"][0]["parts"]) == ("submitted", [{"text": "hat"}])
    queued = await survey.answer(asked, "red")
    assert (said(queued), extension(queued)["queued"]) == ("Which colour?", True)
    await survey.answer(asked, "blue")
    assert extension(await survey.cancel(doomed))["cancelRequested"] is True
    assert extension(await survey.get(doomed))["cancelRequested"] is True

    async def all_listed():
        return len((await survey.call("ListTasks", contextId=context))["tasks"]) == 3

    await eventually(all_listed)
    async with survey.subscribe(asked) as stream:
        assert (await anext(stream))["task"] == asked
        async with served.worker():
            await survey.until(new, "input-required")
            await survey.until(doomed, "canceled")
            await survey.until(asked, lambda now: said(now) == "Which size?")
            await survey.answer(asked, "large")
            assert state((await stream.rest())[-1]["statusUpdate"]) == "completed"
    assert text(await survey.get(asked)) == "shirt: red, large"


async def test_a_queue_with_no_worker_is_named(serve, rpc, caplog):
    served = await serve(Echo, start_worker=False)
    http = rpc(served.url).http

    async def available():
        return (await http.get(f"{served.url}/agents")).json()["agents"][0]["available"]

    with caplog.at_level(logging.WARNING):
        ready = await http.get(f"{served.url}/readyz")
    assert (ready.status_code, served.task_queue in ready.text, served.task_queue in caplog.text) == (200, True, True)
    assert not await available()
    async with served.worker():
        await eventually(available)
        assert served.task_queue not in (await http.get(f"{served.url}/readyz")).text


async def test_with_temporal_down_the_bridge_says_when_to_retry_and_then_recovers(rpc, tmp_path):
    async with testing.TemporalServer(data_dir=tmp_path) as server, testing.serve(server.address, Survey) as served:
        survey = rpc(served.url)
        task = await survey.send("shirt")
        async with survey.subscribe(task) as stream:
            await server.stop(kill=True)
            calls = {"SendMessage": {"message": message("hat")}, "GetTask": {"id": task["id"]}, "ListTasks": {}}
            requests = [{"jsonrpc": "2.0", "id": 1, "method": name, "params": each} for name, each in calls.items()]
            responses = await asyncio.gather(
                survey.http.get(f"{served.url}/readyz"), *(survey.http.post(served.url, json=each) for each in requests)
            )
            assert {(each.status_code, "retry-after" in each.headers) for each in responses} == {(503, True)}
            assert (await survey.http.get(f"{served.url}/healthz")).status_code == 200

            await server.start()

            async def ready():
                return (await survey.http.get(f"{served.url}/readyz")).status_code == 200

            await eventually(ready)
            await survey.answer(task, "red")
            await survey.until(task, lambda now: said(now) == "Which size?")
            await survey.answer(task, "large")
            assert state((await stream.rest())[-1]["statusUpdate"]) == "completed"
