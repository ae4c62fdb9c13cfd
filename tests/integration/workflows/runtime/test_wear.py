"""What piles up or expires over a task's life, and set-ups that lack a piece."""

from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from a2a_temporal import Settings
from a2a_temporal.workflows.runtime import journal_writer
from tests.contract.agents import Counter, Echo, Survey
from tests.support.rpc import message, refusal, said, state, text

from .unruly import Unruly


async def signals_of(served, task):
    events = (await served.client.get_workflow_handle(task["id"]).fetch_history()).events
    return sum(event.HasField("workflow_execution_signaled_event_attributes") for event in events)


async def test_retries_of_a_first_message_do_not_fill_its_history(serve, rpc):
    served = await serve(Survey)
    other = await serve(Survey, task_queue=served.task_queue, start_worker=False)
    for sent, bridges in [(message("shirt"), [served] * 3), (message("x" * 200_000), [served, other])]:
        tasks = [(await rpc(each.url).call("SendMessage", message=sent))["task"] for each in bridges]
        assert ({said(task) for task in tasks}, await signals_of(served, tasks[0])) == ({"Which colour?"}, 1)


async def test_large_answers_that_are_refused_leave_room_for_the_right_one(serve, rpc):
    unruly = rpc((await serve(Unruly, settings=Settings(max_history_bytes=700_000))).url)
    task = await unruly.send("count")
    errors = [await refusal(unruly.answer(task, "x" * 200_000)) for _ in range(3)]
    assert ["max_history_bytes" in error.message for error in errors] == [False, False, True]
    assert state(await unruly.answer(task, "3")) == "completed"


async def test_every_blob_is_filed_under_its_task(direct, tmp_path):
    scripted = await direct(settings=Settings(blob_store={"folder": tmp_path}))
    task = await scripted.play(["large", 1, 400_000], "continue")
    assert (state(task), [each.name for each in tmp_path.glob("*/*")]) == ("completed", [task["id"]])


async def test_a_worker_without_the_plugin_is_named_in_place_of_the_result(temporal, serve, rpc):
    served = await serve(Echo, start_worker=False)
    plain, runner = await Client.connect(temporal), UnsandboxedWorkflowRunner()
    async with Worker(plain, task_queue=served.task_queue, workflows=[Echo], workflow_runner=runner):
        task = await rpc(served.url).send("hi")
    assert (state(task), "A2APlugin" in said(task)) == ("completed", True)


async def test_a_loop_that_never_waits_fails_with_a_reason(serve, rpc, monkeypatch):
    monkeypatch.setattr(journal_writer, "MAX_BURST", 5)
    counter = rpc((await serve(Counter)).url)
    assert state(await counter.send({"chunks": 6, "pause": 0.001})) == "completed"
    task = await counter.send({"chunks": 10**9})
    assert (state(task), "no await" in said(task), text(task)) == ("failed", True, "0,1,2,3,4,")
