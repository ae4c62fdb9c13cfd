"""An executor's task of many turns: what a turn costs, and what holds when the task continues as new."""

import uuid

import pytest
from temporalio import worker
from temporalio.worker import Replayer

from a2a_temporal import A2APlugin
from a2a_temporal.activities.executors import conversion
from a2a_temporal.history.follower import HistoryFollower
from a2a_temporal.workflows.builtin import executor
from a2a_temporal.workflows.runtime import task_runtime
from tests.support.fixtures.executors import SCRIPTED, calls, verbs
from tests.support.receivers import Receiver, settings
from tests.support.rpc import eventually, extension, message, said, state, text


def adopting(executor=None, **values):
    return settings(executors={"adopted": {"executor": SCRIPTED} | (executor or {})}, **values)


async def runs_of(served, task):
    """Their histories, newest first."""
    histories, run_id = [], None
    while run_id != "":
        histories.append(await served.client.get_workflow_handle(task["id"], run_id=run_id).fetch_history())
        run_id = histories[-1].events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return histories


async def test_a_turn_reads_and_converts_only_what_is_new(serve, rpc, tmp_path, monkeypatch):
    events, values = [], []
    take, parsed = HistoryFollower.take, conversion.parsed
    monkeypatch.setattr(
        HistoryFollower, "take", lambda self, page, token: events.extend(page) or take(self, page, token)
    )
    monkeypatch.setattr(conversion, "parsed", lambda plain, empty: values.append(plain) or parsed(plain, empty))
    served = await serve(settings=adopting())
    agent = rpc(served.url_of("adopted"))
    task = await agent.send(f"chat {tmp_path}")
    converted = []
    for word in "abcdef":
        values.clear()
        task = await agent.answer(task, word)
        converted.append(len(values))
    assert (said(task), text(task)) == ("Heard a b c d e f", "0,1,2,3,4,5,6,")
    assert len(set(converted[1:])) == 1
    [history] = await runs_of(served, task)
    assert len(events) <= 2 * len(history.events), "once by the bridge, and once by the worker"


async def test_streams_webhooks_dedupe_and_resuming_hold_while_it_continues_as_new(serve, rpc, stack, tmp_path):
    served = await serve(settings=adopting({"resume_by_context": True}, max_history_events=130))
    agent, receiver = rpc(served.url_of("adopted")), await Receiver().start(stack)
    task = await agent.send(f"chat {tmp_path}", configuration=receiver.on_send())
    first = message("a", taskId=task["id"])
    async with agent.subscribe(task) as stream:
        await anext(stream)
        await agent.call("SendMessage", message=first)
        for word in "bcde":
            assert (await agent.send(word, contextId=task["contextId"]))["id"] == task["id"]
        other = await serve(settings=adopting(), task_queue=served.task_queue, start_worker=False)
        again = await rpc(other.url_of("adopted")).call("SendMessage", message=first)
        assert said(again["task"]) == "Heard a b c d e"
        done = await agent.answer(task, "bye")
        events = await stream.rest()
    assert (said(done), verbs(tmp_path)) == ("Heard a b c d e bye", ["execute"] * 7)
    assert len(set(calls(tmp_path))) == 7, "each turn has its own idempotency key"
    assert (
        "".join(
            text({"artifacts": [each["artifactUpdate"]["artifact"]]}) for each in events if "artifactUpdate" in each
        )
        == "1,2,3,4,5,6,"
    )
    async with rpc(other.url_of("adopted")).subscribe(task, extension(task)["sequence"]) as resumed:
        assert (await resumed.rest())[1:] == events
    assert [gist for gist in await receiver.hears("completed") if "," in gist] == [f"{n}," for n in range(7)]
    runs = await runs_of(served, task)
    assert len(runs) > 1
    for history in runs:
        await Replayer(workflows=[], plugins=[A2APlugin()]).replay_workflow(history)


async def test_a_trimmed_task_gives_each_turn_its_own_message_and_no_decision(serve, rpc, tmp_path, monkeypatch):
    monkeypatch.setattr(task_runtime, "CARRIED", 7)
    monkeypatch.setattr(executor, "_LONG", 0)
    served = await serve(settings=adopting(), start_worker=False)
    agent = rpc(served.url_of("adopted"))
    async with served.worker():
        task = await agent.send(f"chat {tmp_path}")
        for word in "abc":
            await agent.answer(task, word)
        await agent.answer(task, "stall", wait=False)
        await eventually(lambda: len(calls(tmp_path)) == 5)
    (tmp_path / "go").touch()
    async with served.worker():
        await agent.until(task, "input-required")
        assert said(await agent.answer(task, "retry")) == "Heard a b c stall"
        assert said(await agent.answer(task, "d")) == "Heard c stall d"
        assert said(await agent.answer(task, "e")) == "Heard stall d e"
        done = await agent.answer(task, "bye")
    assert (said(done), extension(done)["leftOut"]) == ("Heard d e bye", {"messages": 9, "requests": 1})


async def test_a_task_that_grew_long_before_executors_continued_replays_and_then_continues(
    serve, rpc, tmp_path, monkeypatch
):
    served = await serve(settings=adopting(), start_worker=False)
    agent = rpc(served.url_of("adopted"))
    async with served.worker():
        task = await agent.answer(await agent.send(f"chat {tmp_path}"), "a")
    monkeypatch.setattr(executor, "_LONG", 0)
    async with served.worker():
        assert said(await agent.answer(task, "bye")) == "Heard a bye"
    assert len(await runs_of(served, task)) == 2


class Elsewhere(worker.Interceptor):
    """Continues on a queue that has no worker yet, which holds a task between two runs."""

    def __init__(self, queue):
        self.queue = queue

    def workflow_interceptor_class(self, _):
        queue = self.queue

        class Outbound(worker.WorkflowOutboundInterceptor):
            def continue_as_new(self, input):
                input.task_queue = f"{queue}.a2a"
                super().continue_as_new(input)

        class Inbound(worker.WorkflowInboundInterceptor):
            def init(self, outbound):
                super().init(Outbound(outbound))

        return Inbound


@pytest.mark.parametrize("native", [False, True])
async def test_a_cancel_between_two_runs_reaches_the_executor(serve, rpc, tmp_path, monkeypatch, native):
    monkeypatch.setattr(executor, "_LONG", 0)
    queue = f"next-{uuid.uuid4().hex}"
    served = await serve(settings=adopting(former_task_queues=[queue]), start_worker=False)
    agent = rpc(served.url_of("adopted"))
    no_waits = adopting(max_queued_wait=0.05, max_cancel_wait=0.05, former_task_queues=[queue])
    impatient = await serve(settings=no_waits, task_queue=served.task_queue, start_worker=False)
    plugin = next(each for each in served.client.config()["plugins"] if isinstance(each, A2APlugin))
    async with plugin.side_worker(served.client, served.task_queue, interceptors=[Elsewhere(queue)]):
        task = await agent.answer(await agent.send(f"chat {tmp_path}"), "a", wait=False)
        handle = served.client.get_workflow_handle(task["id"])

        async def continued():
            return (await handle.describe()).task_queue.startswith(queue)

        await eventually(continued)
    await (handle.cancel() if native else rpc(impatient.url_of("adopted")).cancel(task))
    async with plugin.side_worker(served.client, queue):
        assert said(await agent.until(task, "canceled")) == "Dropped."
    assert verbs(tmp_path) == ["execute", "cancel"]


async def test_a_task_too_large_to_carry_uses_up_its_run_and_then_says_what_it_lacks(serve, rpc, tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "_LONG", 0)
    served = await serve(settings=adopting(max_history_events=120))
    agent = rpc(served.url_of("adopted"))
    task = await agent.answer(await agent.send(f"chat {tmp_path}"), "x" * 1_200_000, configuration={"historyLength": 0})
    while state(task) == "input-required":
        task = await agent.answer(task, "more", configuration={"historyLength": 0})
    assert (state(task), extension(task)["failure"]["kind"], "blob_store" in said(task)) == ("failed", "limit", True)
    assert verbs(tmp_path)[-4:] == ["execute", "execute", "execute", "cancel"]
    assert len(await runs_of(served, task)) == 1
