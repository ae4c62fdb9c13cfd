import asyncio
import json

import pytest
from temporalio.client import WorkflowFailureError, WorkflowUpdateStage
from temporalio.worker import Replayer

from a2a_temporal import A2APlugin
from tests.support.rpc import eventually, extension, said, state, text

from .unruly import Unruly, publish_twice


@pytest.fixture
async def unruly(serve, rpc):
    served = await serve(Unruly, activities=[publish_twice])
    client = rpc(served.url)
    client.workflow = lambda task: served.client.get_workflow_handle(task["id"])
    return client


async def paying(unruly, name):
    task = await unruly.send(name, wait=False)
    await unruly.until(task, lambda now: said(now) == "paying")
    return task, unruly.workflow(task)


@pytest.mark.parametrize("name", ["pay_twice", "pay_and_continue"])
async def test_a_deferred_cancel_comes_before_the_next_uncancelable_step_or_run(unruly, name):
    task, handle = await paying(unruly, name)
    await handle.cancel()
    await handle.query("a2a.status")
    await handle.signal("go")
    assert extension(await unruly.until(task, "canceled"))["receipt"]["sideEffects"] == ["first"]
    await Replayer(workflows=[Unruly], plugins=[A2APlugin()]).replay_workflow(await handle.fetch_history())


@pytest.mark.filterwarnings("ignore:asyncio.TaskGroup")
async def test_a_cancel_ends_a_task_group(unruly):
    task = await unruly.send("group")
    assert state(await unruly.cancel(task)) == "canceled"


async def test_a_timeout_of_the_agents_own_withdraws_the_question(unruly):
    task = await unruly.send("impatient", wait=False)
    await unruly.until(task, lambda now: said(now) == "Well?")
    assert text(await unruly.answer(task, "fine")) == "fine"


async def test_a_handler_may_ask_before_run_has_begun(serve, rpc):
    served = await serve(Unruly, start_worker=False)
    unruly = rpc(served.url)
    task = await unruly.send("listen", wait=False)
    await served.client.get_workflow_handle(task["id"]).signal("enquire")
    async with served.worker():
        asked = await unruly.until(task, lambda now: said(now) or extension(now).get("stalled"))
        assert said(asked) == "From a handler?"
        await unruly.answer(task, "yes")
        assert text(await unruly.until(task, "completed")) == "yes"


@pytest.mark.parametrize("name", ["pay_slowly", "ask_late"])
async def test_a_handler_that_continues_as_new_leaves_nothing_of_the_old_run_open(unruly, name):
    task = await unruly.send(name, wait=False)
    await unruly.until(task, "working")
    await unruly.workflow(task).signal("renew")
    await unruly.until(task, lambda now: said(now) == "Well?" or extension(now).get("stalled"))
    assert state(await unruly.cancel(task)) == "canceled"


async def test_continuing_as_new_from_an_update_gets_temporals_own_error(unruly, stack):
    task = await unruly.send("wait", wait=False)
    await unruly.until(task, "working")
    handle = unruly.workflow(task)
    update = asyncio.create_task(handle.start_update("renew_wrongly", wait_for_stage=WorkflowUpdateStage.ACCEPTED))
    stack.callback(update.cancel)

    async def failures():
        events = (await handle.fetch_history()).events
        return "".join(each.workflow_task_failed_event_attributes.failure.message for each in events)

    assert "from an update handler" in await eventually(failures)
    await handle.terminate()


async def test_a_result_that_temporal_cannot_convert_does_not_complete_the_task(unruly):
    task = await unruly.send("unconvertible")
    with pytest.raises(WorkflowFailureError):
        await unruly.workflow(task).result()
    assert (state(task), text(task), len(task["artifacts"])) == ("failed", "kept", 1)


async def test_half_a_character_from_the_agent_leaves_the_task_readable(unruly):
    task = await unruly.send("half_a_character")
    assert (state(task), task["artifacts"][0]["parts"]) == ("completed", [{"data": {"cut": "\ufffd"}}])
    assert text(task) == "done \ufffd"
    assert text(await unruly.send("publish_twice")) == "one\ufffdtwo\ufffd"


@pytest.mark.parametrize(
    "value",
    [
        {"data": {"ref": 2**53 + 1}},
        {"data": json.loads("[" * 150 + "]" * 150)},
        {"message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"raw": "a"}]}},
    ],
)
async def test_a_message_that_receive_could_not_give_as_it_is_is_refused(unruly, value):
    task = await unruly.send("receive", wait=False)
    before = extension(await unruly.until(task, lambda now: said(now) == "listening"))
    await unruly.workflow(task).signal("a2a.input", value)
    now = await unruly.until(task, lambda now: extension(now) != before)
    assert (state(now), len(now["history"]), "stalled" in extension(now)) == ("working", 1, False)


async def test_two_publishers_in_one_activity_keep_both_artifacts(unruly):
    assert len((await unruly.send("publish_twice"))["artifacts"]) == 2
