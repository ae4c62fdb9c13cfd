"""With `quick_starts`, a task costs Temporal less and shows the same."""

import asyncio
import contextlib
import dataclasses
import uuid
from datetime import datetime, timedelta

import pytest
from temporalio import worker, workflow
from temporalio.api.workflowservice.v1 import PollWorkflowExecutionUpdateRequest
from temporalio.client import WorkflowUpdateFailedError
from temporalio.converter import DataConverter
from temporalio.plugin import SimplePlugin
from temporalio.service import RPCError

from a2a_temporal import Settings, agent, current_task
from a2a_temporal.bridge.tasks import sending, starts
from tests.contract.agents import Echo, Survey
from tests.support.calls import Calls
from tests.support.codecs import KeyedOnWorkflow
from tests.support.rpc import PATIENCE, eventually, extension, message, refusal, said, state, text

QUICK = Settings(quick_starts=True)


class FastClock(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) + timedelta(hours=1)


class ReadsTheCaller(worker.Interceptor):
    """A team's own, which runs before the plugin's."""

    def workflow_interceptor_class(self, input):
        return self.Inbound

    class Inbound(worker.WorkflowInboundInterceptor):
        async def execute_workflow(self, input):
            input.args = [f"{input.args[0]} from {current_task().caller}"]
            return await self.next.execute_workflow(input)


@agent(name="noted")
@workflow.defn(sandboxed=False)
class Noted:
    """Returns the note that an update gives it."""

    note = None

    @workflow.run
    async def run(self, request: str) -> str:
        await workflow.wait_condition(lambda: self.note is not None)
        return self.note

    @workflow.update
    def take(self, note: str) -> None:
        self.note = note

    @take.validator
    def has_a_caller(self, note: str) -> None:
        assert current_task().caller


async def events_of(served, task):
    return (await served.client.get_workflow_handle(task["id"]).fetch_history()).events


async def journal_of(client, task):
    reply = await client.http.get(f"{client.url}/records/tasks/{task['id']}/journal")
    return reply.json()["journal"]["entries"]


async def test_an_echo_has_the_events_of_a_bare_workflow_and_reads_as_one_with_a_journal(serve, rpc):
    served, usual = await serve(Echo, settings=QUICK), await serve(Echo)
    client, other = rpc(served.url), rpc(usual.url)
    task, model = await client.send("héllo 世界"), await other.send("héllo 世界")
    events = await events_of(served, task)
    assert len(events) == 5
    assert events[0].workflow_execution_started_event_attributes.eager_execution_accepted
    assert (state(task), task["artifacts"], extension(task)) == ("completed", model["artifacts"], extension(model))
    journals = [await journal_of(client, task), await journal_of(other, model)]
    ours, theirs = ([entry | {"at": ""} for entry in journal[1:]] for journal in journals)
    assert ours == theirs
    handle = served.client.get_workflow_handle(task["id"])
    assert await handle.result() == "héllo 世界"
    assert (await handle.query("a2a.task"))["artifacts"] == task["artifacts"]
    async with client.stream("SendStreamingMessage", message=message("again")) as stream:
        kinds = [next(iter(event)) for event in await stream.rest()]
    assert kinds == ["task", "statusUpdate", "artifactUpdate", "statusUpdate"]


async def test_a_reply_made_from_the_close_event_alone_is_what_a_read_gives(serve, rpc):
    served = await serve(Echo, settings=QUICK)
    client, made = rpc(served.url), Calls(served.client)

    async def sent_with_one_read():
        made.clear()
        task = await client.send("hello", metadata={"priority": 1}, referenceTaskIds=[str(uuid.uuid4())])
        return made.count("get_workflow_execution_history") == 1 and task

    for _ in range(8):
        await client.send("so that the bridge expects a close")
    task = await eventually(sent_with_one_read)
    assert (text(task), await client.get(task)) == ("hello", task)


async def test_a_bridge_whose_clock_is_ahead_replies_with_the_time_that_a_read_gives(serve, rpc, monkeypatch):
    monkeypatch.setattr(starts, "datetime", FastClock)
    monkeypatch.setattr(sending._RecentDurations, "closes_within", PATIENCE)
    client = rpc((await serve(Echo, settings=QUICK)).url)
    task = await client.send("hello")
    assert await client.get(task) == task


async def test_an_interceptor_ahead_of_the_plugin_has_the_task_as_after_a_usual_start(serve, rpc):
    plugins = [SimplePlugin("team", interceptors=[ReadsTheCaller()])]
    usual, quick = await serve(Echo, plugins=plugins), await serve(Echo, settings=QUICK, plugins=plugins)
    model, task = await rpc(usual.url).send("hello"), await rpc(quick.url).send("hello")
    assert text(model).startswith("hello from ")
    assert (state(task), text(task)) == ("completed", text(model))


async def test_an_update_whose_validator_comes_before_the_task_is_told_to_come_again(serve, rpc):
    served = await serve(Noted, settings=Settings(quick_starts=True, max_queued_wait=0.01), start_worker=False)
    client = rpc(served.url)
    task = await client.send("hello", wait=False)
    handle = served.client.get_workflow_handle(task["id"])
    early = asyncio.create_task(handle.execute_update(Noted.take, "early", id="early"))

    async def admitted():
        update = {"workflow_execution": {"workflow_id": task["id"]}, "update_id": "early"}
        request = PollWorkflowExecutionUpdateRequest(namespace=served.client.namespace, update_ref=update)
        with contextlib.suppress(RPCError):
            return await served.client.workflow_service.poll_workflow_execution_update(request)

    await eventually(admitted)
    async with served.worker():
        with pytest.raises(WorkflowUpdateFailedError) as rejected:
            await early
        assert "Send the request again" in str(rejected.value.cause)
        await handle.execute_update(Noted.take, "again")
        assert text(await client.until(task, "completed")) == "again"


async def test_lists_and_filters_show_the_true_state_and_time_of_a_task_with_no_journal(serve, rpc):
    client, context = rpc((await serve(Echo, settings=QUICK)).url), str(uuid.uuid4())
    task = await client.send("hello", contextId=context)

    async def listed(**filters):
        return (await client.call("ListTasks", contextId=context, **filters))["totalSize"]

    await eventually(lambda: listed(status="TASK_STATE_COMPLETED"))
    assert await listed(status="TASK_STATE_SUBMITTED") == 0
    assert await listed(statusTimestampAfter=task["status"]["timestamp"]) == 1
    assert await listed(statusTimestampAfter=task["status"]["timestamp"].replace("Z", "1Z")) == 0


async def test_a_message_is_one_task_on_bridges_with_and_without_the_setting(serve, rpc):
    quick = await serve(Survey, settings=QUICK)
    usual = await serve(Survey, task_queue=quick.task_queue, start_worker=False)
    bridges = [rpc(quick.url), rpc(usual.url)]
    for first in bridges:
        opening = message("shirt")
        task = (await first.call("SendMessage", message=opening))["task"]
        retries = await asyncio.gather(*(bridge.call("SendMessage", message=opening) for bridge in bridges * 2))
        assert [reply["task"] for reply in retries] == [task] * 4
        assert said(await first.answer(task, "red")) == "Which size?"
        ended = await first.answer(task, "large")
        assert state(ended) == "completed"
        assert (await bridges[0].call("SendMessage", message=opening))["task"] == ended


async def test_a_task_shows_with_no_worker_and_a_cancel_that_comes_first_wins(serve, rpc):
    served = await serve(Echo, settings=Settings(quick_starts=True, max_queued_wait=0.01), start_worker=False)
    client = rpc(served.url)
    signalled, native, spared = [await client.send("hello", wait=False) for _ in range(3)]
    assert (state(spared), spared["history"][0]["parts"]) == ("submitted", [{"text": "hello"}])
    await served.client.get_workflow_handle(signalled["id"]).signal("a2a.cancel", {})
    await served.client.get_workflow_handle(native["id"]).cancel()
    async with served.worker():
        for task in (signalled, native):
            assert "artifacts" not in await client.until(task, "canceled")
        assert text(await client.until(spared, "completed")) == "hello"
    assert (await refusal(client.cancel(spared))).code == -32002


async def test_a_task_goes_over_continue_as_new_and_keeps_what_it_published(direct):
    scripted = await direct(settings=QUICK)
    task = await scripted.play(["chunk", "a"], "continue", ["ask", "Well?"])
    assert text(await scripted.answer(task, "yes")) == "ayes"


async def test_a_message_that_needs_a_codec_or_is_large_goes_as_a_signal(serve, rpc):
    converter = dataclasses.replace(DataConverter.default, payload_codec=KeyedOnWorkflow())
    for options, sent in (({"data_converter": converter}, "a secret"), ({}, "x" * 20_000)):
        served = await serve(Echo, settings=QUICK, **options)
        task = await rpc(served.url).send(sent)
        events = await events_of(served, task)
        assert text(task) == sent
        assert events[1].HasField("workflow_execution_signaled_event_attributes")
        assert b"a secret" not in b"".join(event.SerializeToString() for event in events)
