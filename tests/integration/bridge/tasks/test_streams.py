import asyncio

from a2a_temporal import Settings
from tests.contract.agents import Counter
from tests.support.rpc import eventually, extension, message, refusal, state, text


def told(events):
    """Each event in a word: a snapshot's text in brackets, a chunk's text, or a state."""
    words = []
    for event in events:
        match event:
            case {"task": task}:
                words.append(f"[{text(task)}]")
            case {"artifactUpdate": update}:
                words.append(text({"artifacts": [update["artifact"]]}))
            case {"statusUpdate": update}:
                words.append(state(update))
    return words


async def test_a_dropped_stream_resumes_on_another_bridge(direct):
    old = await direct()
    steps = [["chunk", "a"], ["chunk", "b"], ["wait"], ["chunk", "c"], ["wait"], ["chunk", "d"]]
    async with old.stream("SendStreamingMessage", message=message({"steps": steps})) as stream:
        events = [await anext(stream) for _ in range(4)]
    assert told(events) == ["[]", "working", "a", "b"]
    task, last_id = events[0]["task"], stream.last_id
    await old.go(task)
    await old.until(task, lambda now: text(now) == "abc")

    new = await direct(task_queue=old.served.task_queue, start_worker=False)
    async with new.subscribe(task) as fresh, new.subscribe(task, last_id) as resumed:
        await new.go(task)
        assert told(await fresh.rest()) == ["[abc]", "d", "completed"]
        assert told(await resumed.rest()) == ["[ab]", "c", "d", "completed"]
    async with new.subscribe(task, last_id) as late:
        assert told(await late.rest()) == ["[ab]", "c", "d", "completed"]
    assert (await refusal(new.call("SubscribeToTask", id=task["id"]))).code == -32004


async def test_closing_the_socket_does_not_stop_the_task(scripted):
    sent = message({"steps": [["wait"], ["chunk", "done"]]})
    blocked = asyncio.create_task(scripted.call("SendMessage", message=sent))
    async with scripted.stream("SendStreamingMessage", message=sent) as stream:
        task = (await anext(stream))["task"]
    blocked.cancel()
    await asyncio.wait([blocked])
    await scripted.go(task)
    assert text(await scripted.until(task, "completed")) == "done"


async def test_a_slow_subscriber_gets_every_event_of_a_task_that_ended_at_once(serve, rpc):
    counter = rpc((await serve(Counter)).url)
    async with counter.stream("SendStreamingMessage", message=message({"chunks": 5})) as stream:
        await counter.until((await anext(stream))["task"], "completed")
        assert told(await stream.rest()) == ["working", "0,", "1,", "2,", "3,", "4,", "completed"]


async def test_a_send_stream_stops_at_a_question_and_a_subscription_does_not(scripted):
    async with scripted.stream("SendStreamingMessage", message=message({"steps": [["ask", "Why?"]]})) as stream:
        events = await stream.rest()
    assert told(events) == ["[]", "working", "input-required"]
    task = events[0]["task"]
    async with scripted.subscribe(task) as watching:
        async with scripted.stream("SendStreamingMessage", message=message("so", taskId=task["id"])) as answering:
            assert told(await answering.rest()) == ["[]", "so", "completed"]
        assert told(await watching.rest()) == ["[]", "working", "so", "completed"]


async def test_appending_merges_metadata_and_an_unknown_id_starts_an_artifact(scripted):
    task = await scripted.play(
        ["chunk", "a", {"metadata": {"x": 1}, "append": False}],
        ["chunk", "b", {"metadata": {"y": 2}}],
        ["chunk", "c", {"artifact_id": "unseen"}],
    )
    assert task["artifacts"] == [
        {"artifactId": "out", "parts": [{"text": "a"}, {"text": "b"}], "metadata": {"x": 1, "y": 2}},
        {"artifactId": "unseen", "parts": [{"text": "c"}]},
    ]


async def test_streams_past_the_cap_on_long_polls_still_get_everything(direct, stack):
    scripted = await direct(settings=Settings(max_long_polls=1))
    tasks = [await scripted.start("wait", ["chunk", str(n)]) for n in range(3)]
    for task in tasks:
        await scripted.until(task, "working")
    streams = [await stack.enter_async_context(scripted.subscribe(task)) for task in tasks]
    for n in (2, 1, 0):
        await scripted.go(tasks[n])
        assert told(await streams[n].rest()) == ["[]", str(n), "completed"]


async def test_an_activity_streams_in_batches_and_its_retry_replaces_the_failed_attempt(scripted):
    task = await scripted.play(["chunk", "kept,", {"artifact_id": "tokens"}], ["tokens", 300, 1])
    assert {each["artifactId"]: text({"artifacts": [each]}) for each in task["artifacts"]} == {
        "tokens": "kept," + "".join(f"2.{n}," for n in range(300)),
        "draft-2": "draft",
    }
    assert (await scripted.workflow(task).describe()).history_length < 600


async def test_a_task_goes_on_over_continue_as_new(scripted):
    steps = [["key", "pay"], ["ask", "One?"], "continue", ["key", "pay"], "wait", "continue", ["ask", "Two?"]]
    task = await scripted.play(*steps)
    answer = message("first", taskId=task["id"])
    async with scripted.subscribe(task) as watching:
        await scripted.call("SendMessage", message=answer, configuration={"returnImmediately": True})
        first_key, second_key = text(await scripted.until(task, lambda now: len(text(now).split()) == 2)).split()
        assert first_key == second_key
        await scripted.go(task)
        await scripted.until_it_says(task, "Two?")
        repeated = (await scripted.call("SendMessage", message=answer))["task"]
        assert (state(repeated), extension(repeated)["question"]["id"]) == ("input-required", "q2")
        done = await scripted.answer(task, "second")
        words = told(await watching.rest())
    assert words[1:] == ["working", f"{first_key} ", "input-required", "working", "second", "completed"]
    assert len(done["history"]) == 5
    await eventually(lambda: listed_once(scripted, done))


async def listed_once(scripted, task):
    page = await scripted.call("ListTasks", contextId=task["contextId"], status="TASK_STATE_COMPLETED")
    return page["totalSize"] == 1 and [each["id"] for each in page["tasks"]] == [task["id"]]


async def test_a_new_bridge_resumes_a_stream_from_an_earlier_run(direct):
    old = await direct()
    task = await old.play(["chunk", "a"], ["chunk", "b"], "continue", ["chunk", "c"], "continue", ["chunk", "d"])
    new = await direct(task_queue=old.served.task_queue, start_worker=False)
    assert await new.get(task) == task
    async with new.subscribe(task, last_id=3) as resumed:
        assert told(await resumed.rest()) == ["[a]", "b", "c", "d", "completed"]
