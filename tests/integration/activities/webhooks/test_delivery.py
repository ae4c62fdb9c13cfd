import asyncio

import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.worker import Replayer

from a2a_temporal import A2APlugin
from a2a_temporal.workflows.builtin import outbox as outbox_module
from tests.contract.agents import Echo
from tests.support.agents import webhooks as agents
from tests.support.agents.webhooks import Asker, Broken, Relay, Speller
from tests.support.receivers import (
    CREDENTIALS,
    SPELLED,
    all_sent,
    create,
    delete,
    idle,
    outbox,
    outbox_started,
    settings,
)
from tests.support.rpc import eventually, extension, message, said, state, text


async def test_a_webhook_that_answers_503_for_a_while_gets_every_event_in_its_own_dialect(
    serve, rpc, receiver, intervals
):
    intervals(outbox_first_retry=0.4)
    served = await serve(Speller, settings=settings())
    client = rpc(served.url)
    new, old, draft = await receiver(503), await receiver(503), await receiver(503)
    busy = await receiver(429)
    busy.reply_headers = {"Retry-After": "3000"}
    await client.send("a", configuration=busy.on_send())
    older = {"token": "t-1", "authentication": {"schemes": ["bearer"], "credentials": "c-1"}}
    said_before_1 = {"role": "user", "parts": [{"kind": "text", "text": "abc"}]}

    tasks = await asyncio.gather(
        client.send("abc", configuration=new.on_send(**CREDENTIALS)),
        client.call(
            "message/send",
            message=said_before_1,
            configuration={"pushNotificationConfig": {"url": old.url} | older},
        ),
        client.call("tasks/send", id="job-7", message=said_before_1, pushNotification={"url": draft.url} | older),
    )
    assert [state(task) for task in tasks] == ["completed"] * 3
    await served.client.get_workflow_handle(tasks[0]["id"]).result()
    await eventually(lambda: new.tried and old.tried and draft.tried and busy.tried)
    await eventually(lambda: all(len(each.tried) > 3 for each in (new, old, draft)))
    assert len(busy.tried) == 1, "Retry-After is honoured"
    for each in (new, old, draft):
        assert not each.taken
        assert len(each.tried) < 9, "it backs off"
        assert each.tried[3].at - each.tried[2].at > 1.25, "the third pause is about four times the first"
        each.status = 200

    assert await new.hears("completed") == SPELLED
    assert new.tried[0].body == new.taken[0].body
    for each in (new, old, draft):
        await each.hears("completed")
        assert [post.sequence for post in each.taken] == [post.sequence for post in new.taken]
        assert {post.headers["authorization"] for post in each.tried} == {"Bearer c-1"}
        assert {post.headers["x-a2a-notification-token"] for post in each.tried} == {"t-1"}
    assert [post.sequence for post in new.taken] == sorted({post.sequence for post in new.taken})
    assert new.taken[-1].headers["content-type"] == "application/a2a+json"
    assert new.taken[-1].headers["idempotency-key"] == f"{tasks[0]['id']}:{extension(tasks[0])['sequence']}"
    assert [text(post.body) for post in old.taken] == ["", "", "a", "ab", "abc", "abc"]
    assert (old.taken[-1].body["kind"], old.taken[-1].body["id"]) == ("task", tasks[1]["id"])
    assert draft.taken[-1].body["id"] == "job-7"
    assert draft.taken[-1].body["artifacts"][0]["parts"][0] == {"type": "text", "text": "a"}


async def test_a_webhook_is_sent_what_a_stream_is(serve, rpc, receiver):
    served, hook = await serve(Speller, settings=settings()), await receiver()
    async with rpc(served.url).stream(
        "SendStreamingMessage", message=message("abc"), configuration=hook.on_send()
    ) as s:
        snapshot, *events = await s.rest()
    await all_sent(served, snapshot["task"])
    assert [post.body for post in hook.taken] == events


async def test_a_task_without_a_webhook_has_no_event_for_one(serve, rpc, receiver):
    team = {"team": {"url": (await receiver()).url}}
    served = await serve(Echo, settings=settings(team))
    handle = served.client.get_workflow_handle((await rpc(served.url).send("hi"))["id"])
    await handle.result()
    kinds = [event.event_type for event in (await handle.fetch_history()).events]
    assert len(kinds) <= 10
    assert kinds.count(EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED) == 1


async def test_a_receiver_that_hangs_holds_up_neither_the_task_nor_another_webhook(serve, rpc, receiver):
    served = await serve(Asker, settings=settings({"timeout": 60}))
    client, hanging, healthy = rpc(served.url), await receiver(), await receiver()
    hanging.answering.clear()
    task = await client.send("go", configuration=hanging.on_send())
    await create(client, task, healthy.url)
    await client.answer(task, "red")

    await served.client.get_workflow_handle(task["id"]).result()
    assert await healthy.hears("completed") == ["working", "red", "completed"]
    assert not hanging.taken
    hanging.answering.set()
    assert await hanging.hears("completed") == ["working", "working", "input-required", "working", "red", "completed"]


async def test_a_post_that_is_not_answered_in_time_is_sent_again(serve, rpc, receiver):
    served, hook = await serve(Echo, settings=settings({"timeout": 0.3})), await receiver()
    hook.answering.clear()
    await rpc(served.url).send("hi", configuration=hook.on_send())
    await eventually(lambda: len(hook.tried) > 1)
    assert hook.tried[0] == hook.tried[1]
    hook.answering.set()
    await hook.hears("completed")


async def test_a_parked_task_has_nothing_pending_and_its_termination_is_still_delivered(serve, rpc, receiver):
    served, hook = await serve(Asker, settings=settings()), await receiver()
    task = await rpc(served.url).send("go", configuration=hook.on_send())
    await hook.hears("input-required")
    await eventually(lambda: idle(served, task))
    assert not any(
        e.HasField("timer_started_event_attributes") for e in (await outbox(served, task).fetch_history()).events
    )

    await served.client.get_workflow_handle(task["id"]).terminate(reason="by hand")
    await all_sent(served, task)
    assert hook.gists[-1] == "failed"
    assert said(hook.taken[-1].event) == "The task was terminated: by hand"


async def test_a_forced_cancel_of_a_task_that_never_ran_is_delivered(serve, rpc, receiver):
    served, hook = await serve(Broken, settings=settings()), await receiver()
    client = rpc(served.url)
    task = await client.send("go", configuration=hook.on_send())
    assert extension(task)["stalled"]
    await client.cancel(task, force=True)
    await all_sent(served, task)
    assert hook.gists == ["failed"]


async def test_a_task_that_is_terminated_before_any_worker_saw_it_has_its_ending_delivered(
    serve, rpc, receiver, head_start
):
    head_start(0)
    served, hook = await serve(Echo, settings=settings(), start_worker=False), await receiver()
    task = await rpc(served.url).send("go", wait=False, configuration=hook.on_send())
    await served.client.get_workflow_handle(task["id"]).terminate()
    async with served.worker():
        await all_sent(served, task)
    assert hook.gists == ["failed"]


async def test_a_task_that_waited_for_a_worker_takes_over_the_outbox_that_the_bridge_started(
    serve, rpc, receiver, head_start
):
    head_start(0)
    hook, chat = await receiver(), await receiver()
    served = await serve(Asker, settings=settings({"team": {"url": chat.url}}), start_worker=False)
    task = await rpc(served.url).send("go", wait=False, configuration=hook.on_send())
    await outbox_started(served, task)
    async with served.worker():
        await hook.hears("input-required")
        await served.client.get_workflow_handle(task["id"]).terminate()
        await all_sent(served, task)
    assert hook.gists == ["working", "working", "input-required", "failed"]
    assert [post.body["event"] for post in chat.taken] == ["question"]


async def test_a_cancel_is_delivered(serve, rpc, receiver):
    served, hook = await serve(Asker, settings=settings({"events": "decisions"})), await receiver()
    client = rpc(served.url)
    task = await client.send("go", configuration=hook.on_send())
    await client.cancel(task)
    await all_sent(served, task)
    assert hook.gists == ["input-required", "canceled"]


async def test_order_holds_over_continue_as_new_and_a_later_run_can_be_terminated(serve, rpc, receiver):
    served, hook = await serve(Relay, settings=settings({"events": "decisions"})), await receiver(503)
    client = rpc(served.url)
    task = await client.send("a", configuration=hook.on_send())
    for letter in "bc":
        await client.answer(task, letter)
    hook.status = 200
    await eventually(lambda: len(hook.taken) == 3)
    await client.answer(task, "d")
    await eventually(lambda: len(hook.taken) == 4)
    await served.client.get_workflow_handle(task["id"]).terminate(reason="by hand")

    await all_sent(served, task)
    assert [said(post.event) for post in hook.taken] == [
        *(f"After {x}?" for x in "abcd"),
        "The task was terminated: by hand",
    ]

    async def nothing_runs():
        query = f"WorkflowId STARTS_WITH '{task['id']}' AND ExecutionStatus = 'Running'"
        return not (await served.client.count_workflows(query)).count

    await eventually(nothing_runs)
    histories = served.client.list_workflows(f"WorkflowId STARTS_WITH '{task['id']}'").map_histories()
    await Replayer(workflows=[Relay], plugins=[A2APlugin()]).replay_workflows(histories)


async def test_the_termination_of_a_continued_run_that_stalled_at_once_is_delivered(serve, rpc, receiver):
    served, hook = await serve(Relay, settings=settings({"events": "decisions"})), await receiver()
    client = rpc(served.url)
    task = await client.send("a", configuration=hook.on_send())
    assert extension(await client.answer(task, "stall"))["stalled"]

    async def heard_of_the_first_close():
        events = (await outbox(served, task).fetch_history()).events
        return any(event.HasField("timer_started_event_attributes") for event in events)

    await eventually(heard_of_the_first_close)
    await served.client.get_workflow_handle(task["id"]).terminate()
    await all_sent(served, task)
    assert hook.gists == ["input-required", "failed"]


async def test_an_outbox_that_continues_as_new_keeps_its_place_and_hears_of_a_termination(
    serve, rpc, receiver, monkeypatch
):
    monkeypatch.setattr(outbox_module, "_MAX_EVENTS", 12)
    served, hook = await serve(agents.Approval, settings=settings()), await receiver()
    client = rpc(served.url)
    task = await client.send("it", configuration=hook.on_send())
    for _ in range(3):
        sequence = extension(await client.call("EscalateTask", id=task["id"]))["sequence"]
        await eventually(lambda last=sequence: hook.taken and hook.taken[-1].sequence == last)
    assert (
        (await outbox(served, task).fetch_history())
        .events[0]
        .workflow_execution_started_event_attributes.continued_execution_run_id
    )
    await served.client.get_workflow_handle(task["id"]).terminate(reason="by hand")
    await all_sent(served, task)
    assert hook.gists == ["working", *["input-required"] * 5, "failed"]


async def test_a_task_starts_another_outbox_if_its_own_is_terminated(serve, rpc, receiver):
    served, hook = await serve(Asker, settings=settings()), await receiver()
    client = rpc(served.url)
    task = await client.send("go", configuration=hook.on_send())
    await hook.hears("input-required")
    await outbox(served, task).terminate()

    async def noticed():
        return not (await served.client.get_workflow_handle(task["id"]).describe()).raw_description.pending_children

    await eventually(noticed)
    await client.answer(task, "red")
    assert (await hook.hears("completed"))[-2:] == ["red", "completed"]


@pytest.mark.parametrize(
    ("events", "expected"),
    [("status", ["working", "input-required", "working", "completed"]), ("decisions", ["input-required", "completed"])],
)
async def test_a_setting_thins_out_the_events(serve, rpc, receiver, events, expected):
    served, hook = await serve(Asker, settings=settings({"events": events})), await receiver()
    client = rpc(served.url)
    task = await client.send("go", configuration=hook.on_send())
    await client.answer(task, "red")
    await all_sent(served, task)
    assert hook.gists == expected


async def test_a_config_on_every_send_is_one_webhook(serve, rpc, receiver):
    served, hook = await serve(Asker, settings=settings()), await receiver(503)
    client = rpc(served.url)
    task = await client.send("go", configuration=hook.on_send())
    await client.answer(task, "red", configuration=hook.on_send())
    hook.status = 200
    await all_sent(served, task)
    assert hook.gists == ["working", "working", "input-required", "working", "red", "completed"]


@pytest.mark.parametrize("ended", [False, True])
async def test_deleting_a_webhook_stops_its_retries(serve, rpc, receiver, ended):
    served, hook = await serve(Asker, settings=settings()), await receiver(503)
    client = rpc(served.url)
    task = await client.send("go", configuration=hook.on_send(id="mine"))
    await eventually(lambda: hook.tried)
    if ended:
        await client.answer(task, "red")
    await delete(client, task, "mine")
    if not ended:
        await client.answer(task, "red")
    await all_sent(served, task)
    assert {post.sequence for post in hook.tried} == {3}


@pytest.mark.parametrize("ended", [False, True])
async def test_a_dead_webhook_that_is_set_again_catches_up(serve, rpc, receiver, ended):
    served = await serve(Asker, settings=settings({"retry_for": 0.3, "events": "decisions"}))
    client, dead, moved = rpc(served.url), await receiver(500), await receiver()
    task = await client.send("go", configuration=dead.on_send(id="mine"))

    async def given_up():
        query = f"WorkflowId = '{task['id']}.outbox' AND A2AKeywords = 'webhook-dead'"
        return (await served.client.count_workflows(query)).count

    await eventually(given_up)
    if ended:
        await client.answer(task, "red")
        await all_sent(served, task)
    await create(client, task, moved.url, id="mine")
    await moved.hears("input-required")
    if not ended:
        await client.answer(task, "red")
    await all_sent(served, task)
    assert moved.gists == ["input-required", "completed"]
