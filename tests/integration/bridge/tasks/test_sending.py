import asyncio
import uuid

from a2a_temporal import Settings
from tests.contract.agents import Counter, Echo, Mirror, Survey
from tests.support.agents.scripted import Greeter, Payroll, Shop
from tests.support.rpc import data, extension, message, refusal, said, state, text


async def test_an_echo_takes_one_workflow_task_and_at_most_ten_events(serve, rpc):
    served = await serve(Echo)
    task = await rpc(served.url).send("héllo 世界")
    assert (state(task), text(task)) == ("completed", "héllo 世界")
    handle = served.client.get_workflow_handle(task["id"])
    assert await handle.result() == "héllo 世界"
    events = (await handle.fetch_history()).events
    assert sum(event.HasField("workflow_task_completed_event_attributes") for event in events) == 1
    assert len(events) <= 10


async def test_several_agents_share_a_bridge_and_not_their_tasks(serve, rpc):
    served = await serve(Echo, Mirror, Counter)
    value = {"value": {"qty": 3, "ratio": 0.5, "note": None, "ref": 9007199254740993}}
    mirrored = await rpc(served.url_of("mirror")).send(value)
    assert repr(sorted(data(mirrored)["value"].items())) == repr(sorted(value["value"].items()))
    assert text(await rpc(served.url_of("counter") + "/").send({"chunks": 3})) == "0,1,2,"
    assert (await refusal(rpc(served.url_of("echo")).get(mirrored))).code == -32001


async def test_a_typed_argument_comes_from_data_or_json_text_and_a_bad_one_starts_nothing(serve, rpc):
    served = await serve(Shop)
    shop, context = rpc(served.url), str(uuid.uuid4())
    assert data(await shop.send({"item": "tea"})) == {"item": "tea", "quantity": 1}
    assert data(await shop.send('{"item": "tea", "quantity": 2}')) == {"item": "tea", "quantity": 2}
    for content, field in [({"item": "tea", "quantity": "many"}, "quantity"), ({}, "item"), ("tea please", "item")]:
        error = await refusal(shop.send(content, contextId=context))
        assert (error.code, field in error.message) == (-32602, True), error
    assert (await shop.call("ListTasks", contextId=context))["totalSize"] == 0


async def test_a_message_returned_at_once_is_a_direct_reply(serve, rpc):
    greeter = rpc((await serve(Greeter)).url)
    reply = await greeter.send([{"text": "hi"}, {"raw": "AAEC"}])
    assert (reply["role"], reply["parts"]) == ("ROLE_AGENT", [{"text": "2 parts, 3 bytes, from anonymous"}])
    assert "taskId" not in reply


async def test_a_message_sent_twice_at_once_and_again_after_the_ending_is_one_task(serve, rpc):
    first = await serve(Survey)
    second = await serve(Survey, task_queue=first.task_queue)
    bridges = [rpc(first.url), rpc(second.url)]

    async def everywhere(sent):
        replies = await asyncio.gather(*(bridge.call("SendMessage", message=sent) for bridge in bridges * 2))
        return [reply["task"] for reply in replies]

    opening = message("shirt")
    [task_id] = {task["id"] for task in await everywhere(opening)}
    colour, size = message("red", taskId=task_id), message("large", taskId=task_id)
    assert {said(task) for task in await everywhere(colour)} == {"Which size?"}
    assert {said(task) for task in await everywhere(opening)} == {"Which size?"}
    for sent in (size, size, colour, opening):
        assert {(task["id"], text(task)) for task in await everywhere(sent)} == {(task_id, "shirt: red, large")}
    assert len((await bridges[0].get({"id": task_id}))["history"]) == 5


async def test_a_reused_message_id_with_other_content_or_without_dedupe_is_a_new_task(serve, rpc):
    echo, message_id = rpc((await serve(Echo)).url), str(uuid.uuid4())
    assert [text(await echo.send(each, messageId=message_id)) for each in "ab"] == ["a", "b"]
    forgetful = rpc((await serve(Echo, settings=Settings(dedupe=False))).url)
    assert len({(await forgetful.send("a", messageId=message_id))["id"] for _ in range(2)}) == 2


async def test_history_has_each_message_once_and_is_cut_as_asked(serve, rpc):
    survey = rpc((await serve(Survey)).url)
    task = await survey.send("shirt")
    await survey.answer(task, "red")
    await survey.answer(task, "large")

    async def history(**params):
        return [each["parts"][0]["text"] for each in (await survey.get(task, **params)).get("history", ())]

    assert await history() == ["shirt", "Which colour?", "red", "Which size?", "large"]
    assert await history(historyLength=1) == ["large"]
    assert "history" not in await survey.get(task, historyLength=0)


async def test_an_id_reaches_only_a_task_of_this_agent_in_its_own_context(serve, rpc):
    served = await serve(Survey, workflows=[Payroll])
    survey = rpc(served.url)
    task = await survey.send("shirt")
    assert (await refusal(survey.answer(task, "red", contextId="another"))).code == -32602
    others = [
        await served.client.start_workflow("Payroll", id=str(uuid.uuid4()), task_queue=served.task_queue),
        await served.client.start_workflow("Survey", "hat", id=str(uuid.uuid4()), task_queue=served.task_queue),
    ]
    for unknown in [str(uuid.uuid4()), "nonsense", "x" * 5000, *(other.id for other in others)]:
        assert (await refusal(survey.send("red", taskId=unknown))).code == -32001
        for method in ("GetTask", "CancelTask", "EscalateTask", "SubscribeToTask"):
            assert (await refusal(survey.call(method, id=unknown))).code == -32001
    for other in others:
        events = (await other.fetch_history()).events
        assert not any(event.HasField("workflow_execution_signaled_event_attributes") for event in events)


async def test_concurrent_questions_take_turns(scripted):
    task = await scripted.play(["ask_together", "One?", "Two?"])
    assert said(task) == "One?"
    stale = {"questionId": extension(task)["question"]["id"]}
    assert said(await scripted.answer(task, "a")) == "Two?"
    assert (await refusal(scripted.answer(task, "again", metadata=stale))).code == -32004
    assert text(await scripted.answer(task, "b")) == "a b"


async def test_a_message_goes_to_a_waiting_receive_and_never_answers_a_later_question(scripted):
    task = await scripted.start(["progress", "listening"], "receive", ["progress", "busy"], "wait", ["ask", "Sure?"])
    await scripted.until_it_says(task, "listening")
    await scripted.answer(task, "first", wait=False)
    await scripted.until_it_says(task, "busy")
    assert (await refusal(scripted.answer(task, "too early"))).code == -32004
    await scripted.go(task)
    await scripted.until(task, "input-required")
    assert text(await scripted.answer(task, "yes")) == "first yes"
    assert (await refusal(scripted.answer(task, "too late"))).code == -32004


async def test_a_blocking_send_returns_the_task_as_it_stands_after_the_longest_wait(direct):
    scripted = await direct(settings=Settings(max_blocking_wait=0.5))
    task = await scripted.play("wait")
    assert state(task) in ("submitted", "working")
    await scripted.go(task)
    await scripted.until(task, "completed")


async def test_progress_and_a_flag_show_while_the_work_goes_on(scripted):
    task = await scripted.start(["progress", "Weighing"], "wait")
    now = await scripted.until_it_says(task, "Weighing")
    assert extension(now)["progress"] == {"step": "weigh", "percent": 40, "remaining": 90}
    flagged = await scripted.call("EscalateTask", id=task["id"], reason="It is slow")
    assert (state(flagged), extension(flagged)["flagged"]["reason"]) == ("working", "It is slow")
    await scripted.go(task)
    await scripted.until(task, "completed")


async def test_an_agent_that_always_just_finished_is_still_heard_when_it_asks(scripted):
    for _ in range(10):
        assert text(await scripted.play(["chunk", "done"])) == "done"
    task = await scripted.play(["ask", "Well?"])
    assert (state(task), text(await scripted.answer(task, "yes"))) == ("input-required", "yes")
