"""A team installs the plugin with work in flight."""

import dataclasses
import uuid
from datetime import timedelta

import pytest
from a2a.types import Message, Part
from pydantic import BaseModel
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowFailureError
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import DataConverter
from temporalio.worker import Replayer, Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from a2a_temporal import A2APlugin
from tests.support.codecs import KeyedOnWorkflow
from tests.support.rpc import eventually, refusal, said, text

from .agents import Legacy, OwnWays, Relay, shout

WITHOUT_PLUGIN = SandboxedWorkflowRunner(SandboxRestrictions.default.with_passthrough_modules("a2a_temporal"))


async def pollers(client, queue, kind):
    request = DescribeTaskQueueRequest(namespace="default", task_queue=TaskQueue(name=queue), task_queue_type=kind)
    return {each.identity for each in (await client.workflow_service.describe_task_queue(request)).pollers}


async def test_runs_begun_without_the_plugin_go_on_under_it_and_replay_either_way(temporal, serve):
    served = await serve(Legacy, activities=[shout], start_worker=False)
    plain, queue = await Client.connect(temporal), served.task_queue
    old = Worker(
        plain,
        task_queue=queue,
        workflows=[Legacy],
        activities=[shout],
        workflow_runner=WITHOUT_PLUGIN,
        max_cached_workflows=0,
    )

    async def start():
        handle = await plain.start_workflow(Legacy.run, "a", id=str(uuid.uuid4()), task_queue=queue)
        await handle.signal(Legacy.add, "b")
        await eventually(lambda: handle.query(Legacy.count))
        return handle

    async with old:
        finished, canceled = await start(), await start()
    async with served.worker():
        fresh = await start()
        for handle in (finished, fresh):
            await handle.signal(Legacy.add, "c")
            assert await handle.result() == "A B C"
        await canceled.cancel()
        with pytest.raises(WorkflowFailureError):
            await canceled.result()
    for handle in (finished, canceled, fresh):
        history = await handle.fetch_history()
        assert b"a2a." not in b"".join(event.SerializeToString() for event in history.events)
        await Replayer(workflows=[Legacy], workflow_runner=WITHOUT_PLUGIN).replay_workflow(history)
        await Replayer(workflows=[Legacy], plugins=[A2APlugin()]).replay_workflow(history)


async def test_a_run_that_no_bridge_started_is_a_task_for_temporal_alone(serve, rpc):
    served = await serve(OwnWays, activities=[shout])
    handle = await served.client.start_workflow(OwnWays.run, "a", id=str(uuid.uuid4()), task_queue=served.task_queue)

    async def asks():
        return (await handle.query("a2a.status")).get("message") == "temporal?"

    await eventually(asks)
    assert (await refusal(rpc(served.url).get({"id": handle.id}))).code == -32001
    await handle.signal("a2a.input", {"text": "yes"})
    assert await handle.result() == "YES"
    assert not [name for name in (await handle.describe()).search_attributes if name.startswith("A2A")]


async def test_a_workflow_worker_takes_no_activities_from_the_teams_queue(temporal, serve, rpc):
    served = await serve(OwnWays, start_worker=False)
    client, queue = served.client, served.task_queue
    workflows = Worker(client, task_queue=queue, workflows=[Relay], identity="workflows")
    activities = Worker(client, task_queue=queue, activities=[shout], identity="activities")
    relay = rpc((await serve(Relay, task_queue=queue, start_worker=False)).url)
    async with workflows, activities:
        assert said(await relay.send("a")) == "confidential question"
        on_the_side = await eventually(lambda: pollers(client, f"{queue}.a2a", TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY))
        assert len(on_the_side) == 1
        taking = await eventually(lambda: pollers(client, queue, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY))
        assert taking == {"activities"}
        assert await pollers(client, queue, TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW) == {"workflows"}
    assert workflows.config(active_config=True)["sticky_queue_schedule_to_start_timeout"] == timedelta(seconds=10)


async def test_an_agent_keeps_its_own_handlers_even_when_every_step_is_replayed(serve, rpc):
    served = await serve(OwnWays, start_worker=False)
    client, agent = served.client, rpc(served.url)
    async with Worker(
        client, task_queue=served.task_queue, workflows=[OwnWays], activities=[shout], max_cached_workflows=0
    ):
        task = await agent.send("a")
        handle = client.get_workflow_handle(task["id"])
        await handle.signal("theirs")
        assert await handle.execute_update("note", "noted") == 2
        await agent.answer(task, "yes")
        assert text(await agent.until(task, "completed")) == "A X X YES THEIRS NOTED"
    await Replayer(workflows=[OwnWays], plugins=[A2APlugin()]).replay_workflow(await handle.fetch_history())


@pytest.mark.parametrize("converter", [DataConverter.default, pydantic_data_converter], ids=["default", "custom"])
async def test_a_codec_keyed_on_the_workflow_id_hides_the_whole_task(serve, rpc, converter):
    served = await serve(Relay, data_converter=dataclasses.replace(converter, payload_codec=KeyedOnWorkflow()))
    relay = rpc(served.url)
    task = await relay.send("confidential input", contextId="confidential context")
    done = await relay.answer(task, "confidential answer")
    assert text(done) == "confidential confidential input confidential answer"
    last = await served.client.get_workflow_handle(task["id"]).fetch_history()
    first_run = last.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    first = await served.client.get_workflow_handle(task["id"], run_id=first_run).fetch_history()
    assert not [event for event in [*first.events, *last.events] if b"confidential" in event.SerializeToString()]


class Line(BaseModel):
    sku: str


@dataclasses.dataclass
class Basket:
    lines: list[Line]
    asked: Message


async def test_models_and_a2a_types_gain_conversion_and_nothing_else_changes(temporal):
    ours = (await Client.connect(temporal, plugins=[A2APlugin()])).data_converter
    basket = Basket([Line(sku="tea")], Message(parts=[Part(text="hi")]))
    assert await ours.decode(await ours.encode([basket]), [Basket]) == [basket]
    usual = [None, b"\x00", "é", 2**70, {"b": 1, "a": (1.0, [])}, uuid.UUID(int=1), Message(message_id="m")]
    assert await ours.encode(usual) == await DataConverter.default.encode(usual)

    theirs = await Client.connect(temporal, data_converter=pydantic_data_converter, plugins=[A2APlugin()])
    assert theirs.data_converter.payload_converter_class is pydantic_data_converter.payload_converter_class
