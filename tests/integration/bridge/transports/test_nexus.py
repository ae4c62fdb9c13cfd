import asyncio
import uuid
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import pytest
from a2a.server.agent_execution import AgentExecutor
from a2a.server.tasks import TaskUpdater
from a2a.types import Message, Part
from nexusrpc import HandlerError
from temporalio import workflow
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import CancelledError
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from a2a_temporal import Settings
from a2a_temporal.bridge import nexus_service
from a2a_temporal.bridge.transports import nexus
from a2a_temporal.history.follower import HistoryFollower
from a2a_temporal.testing.remote import ScriptedRemote
from tests.support.agents.existing import Echo
from tests.support.agents.scripted import ACTIVITIES, Greeter, Order, Scripted, Shop
from tests.support.nexus import endpoint
from tests.support.retention import archive_and_forget
from tests.support.rpc import eventually, extension, refusal, said, text

CALLERS = {
    "shop": {"api_key": "shop-key", "tenant": "acme"},
    "rival": {"api_key": "rival-key", "tenant": "acme"},
    "ops": {"api_key": "ops-key", "tenant": "acme", "roles": ["operators"]},
}


@workflow.defn
class Call:
    @workflow.run
    async def run(self, name, agent, value, seconds):
        agents = workflow.create_nexus_client(service="a2a", endpoint=name)
        timeout = timedelta(seconds=seconds) if seconds else None
        return await agents.execute_operation(agent, value, schedule_to_close_timeout=timeout)


class Wordy(AgentExecutor):
    """Its artifacts each fit in a history, and together do not fit in a result."""

    async def execute(self, context, event_queue):
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        for letter in "ab":
            await updater.add_artifact([Part(text=letter * 800_000)])
        await updater.complete()

    async def cancel(self, context, event_queue):
        pass


class Caller:
    """Calls the served agents from workflows."""

    def __init__(self, served, name):
        self.served = served
        self.endpoint = name

    async def start(self, agent, value, *, seconds=None, through=None):
        arguments = [through or self.endpoint, agent, value, seconds]
        return await self.served.client.start_workflow(
            Call.run, args=arguments, id=str(uuid.uuid4()), task_queue=self.endpoint
        )

    async def call(self, agent, value, **options):
        return await (await self.start(agent, value, **options)).result()

    async def failure(self, agent, value, **options):
        return await cause_of(await self.start(agent, value, **options))


async def cause_of(handle):
    with pytest.raises(WorkflowFailureError) as raised:
        await handle.result()
    return raised.value.cause.cause or raised.value.cause


async def task_of(handle):
    async def started():
        operations = (await handle.describe()).raw_description.pending_nexus_operations
        return operations and operations[0].operation_token

    return {"id": nexus.nexus.WorkflowHandle.from_token(await eventually(started)).workflow_id}


@pytest.fixture
def through_nexus(serve, stack):
    async def start(*agents, workflows=(), adopted=None, queue=None, **values):
        name = f"agents-{uuid.uuid4().hex[:8]}"
        settings = Settings(callers=CALLERS, nexus={name: {"caller": "shop"}}, workflows=adopted or {}, **values)
        served = await serve(*agents, workflows=workflows, activities=ACTIVITIES, settings=settings, task_queue=queue)
        service = nexus_service(served.client, agents=agents, task_queue=served.task_queue, settings=settings)
        await endpoint(stack, served.client, name, name)
        await endpoint(stack, served.client, f"{name}-unnamed", name)
        options = {"workflows": [Call], "workflow_runner": UnsandboxedWorkflowRunner()}
        await stack.enter_async_context(
            Worker(served.client, task_queue=name, nexus_service_handlers=[service], **options)
        )
        return Caller(served, name)

    return start


def script(*steps):
    return {"steps": [[step] if isinstance(step, str) else step for step in steps]}


@pytest.mark.parametrize("closed_first", [False, True])
async def test_the_caller_gets_the_result_or_a_typed_failure_with_no_text_for_operators(
    through_nexus, rpc, monkeypatch, closed_first
):
    caller = await through_nexus(Shop, Scripted)
    attach = nexus._AgentOperation._attach

    async def in_order(self, ctx, task_id):
        handle = caller.served.client.get_workflow_handle(task_id)
        token = None if closed_first else await attach(self, ctx, task_id)
        if ctx.operation == "scripted":
            await asyncio.gather(handle.signal("go"), return_exceptions=True)
        await asyncio.gather(handle.result(), return_exceptions=True)
        return token or await attach(self, ctx, task_id)

    monkeypatch.setattr(nexus._AgentOperation, "_attach", in_order)
    assert await caller.call("shop", Order("hat", 2**60)) == asdict(Order("hat", 2**60))
    outer = await caller.failure("scripted", script("wait", ["reject", "Not today"]))
    rejected = outer.cause
    assert (outer.type, outer.message, rejected.cause) == ("OperationError", "Not today", None)
    assert (rejected.type, rejected.message, rejected.non_retryable) == ("Rejected", "Not today", True)

    handle = await caller.start("scripted", script("wait", "continue", "fail_in_activity"))
    failed = (await cause_of(handle)).cause
    [details] = failed.details
    assert (failed.type, failed.message, details["kind"]) == (
        "TaskFailure",
        "The task failed (execution).",
        "execution",
    )
    assert "hunter2" not in (await handle.fetch_history()).to_json()
    task = await rpc(caller.served.url_of("scripted"), "ops-key").get({"id": details["taskId"]})
    assert "hunter2" in extension(task)["failure"]["text"]


async def test_what_the_other_bindings_refuse_is_refused_and_so_is_an_endpoint_with_no_caller(through_nexus):
    staff_only = {"type": "Echo", "task_queue": "none", "role": "staff"}
    caller = await through_nexus(Shop, Greeter, limits={"values": 1_000}, adopted={"payroll": staff_only})
    refused = [
        ("BAD_REQUEST", "quantity", caller.failure("shop", {"item": "hat", "quantity": "many"})),
        ("BAD_REQUEST", "limits.values", caller.failure("greeter", [0] * 2_000)),
        ("BAD_REQUEST", "taskId", caller.failure("greeter", Message(task_id="t", parts=[Part(text="hi")]))),
        ("UNAUTHORIZED", "'staff'", caller.failure("payroll", "go")),
        ("UNAUTHORIZED", "-unnamed]", caller.failure("greeter", "hi", through=f"{caller.endpoint}-unnamed")),
        ("NOT_FOUND", "nobody", caller.failure("nobody", "hi")),
    ]
    errors = await asyncio.gather(*(call for _, _, call in refused))
    for (kind, named, _), error in zip(refused, errors, strict=True):
        assert isinstance(error, HandlerError) and (error.type.name, named in str(error)) == (kind, True), error


async def test_retries_and_repeated_messages_give_one_task_that_its_caller_owns(through_nexus, rpc, monkeypatch):
    caller = await through_nexus(Scripted)
    attach, started = nexus._AgentOperation._attach, []

    async def failing_once(self, ctx, task_id):
        started.append(task_id)
        if len(started) == 1:
            raise TimeoutError
        return await attach(self, ctx, task_id)

    monkeypatch.setattr(nexus._AgentOperation, "_attach", failing_once)
    handle = await caller.start("scripted", script(["ask", "Colour?"]))
    task = await task_of(handle)
    assert started == [task["id"]] * 2
    shop, rival = (rpc(caller.served.url, f"{name}-key") for name in ("shop", "rival"))
    assert (await refusal(rival.get(task))).code == -32001
    await shop.answer(await shop.until(task, "input-required"), "red")
    assert await handle.result() == "red"

    message = Message(message_id="m", context_id="c", parts=[Part(text='{"steps": [["ask", "Size?"]]}')])
    handles = [await caller.start("scripted", message) for _ in range(2)]
    first, second = [await task_of(each) for each in handles]
    assert first == second
    assert (await shop.answer(await shop.until(first, "input-required"), "large"))["contextId"] == "c"
    assert [await each.result() for each in handles] + [await caller.call("scripted", message)] == ["large"] * 3


async def test_the_operations_cancel_and_timeout_reach_the_task(through_nexus, rpc):
    caller = await through_nexus(Scripted)
    shop, client = rpc(caller.served.url, "shop-key"), caller.served.client
    began = datetime.now(UTC)
    handle = await caller.start("scripted", script("guarded", "wait"), seconds=3600)
    task = await shop.until(await task_of(handle), lambda now: said(now) == "paying")
    deadline = (await HistoryFollower(client, task["id"]).refresh()).origin.deadline
    assert began < deadline - timedelta(seconds=3599) < datetime.now(UTC) + timedelta(seconds=1)

    await handle.cancel()

    async def asked_to_cancel():
        events = (await client.get_workflow_handle(task["id"]).fetch_history()).events
        return any(event.HasField("workflow_execution_cancel_requested_event_attributes") for event in events)

    await eventually(asked_to_cancel)
    await client.get_workflow_handle(task["id"]).signal("go")
    assert isinstance(await cause_of(handle), CancelledError)
    await shop.until(task, "canceled")


async def test_proxies_and_adopted_agents_are_operations_too(through_nexus, rpc, stack):
    remote = await stack.enter_async_context(ScriptedRemote("42"))
    queue = f"test-{uuid.uuid4().hex[:12]}"
    caller = await through_nexus(
        workflows=[Echo],
        queue=queue,
        adopted={"echo": {"type": "Echo", "task_queue": queue}},
        executors={
            "pizza": {"executor": "examples.executor.pizza:PizzaExecutor"},
            "wordy": {"executor": f"{__name__}:Wordy"},
        },
        proxies={"far": {"url": remote.url}},
    )
    assert await caller.call("echo", "hello") == {"got": ["hello"]}
    assert text(await caller.call("far", "hi")) == "42"
    too_large = (await caller.failure("wordy", "go")).cause
    assert (too_large.details[0]["kind"], "GetTask" in too_large.message) == ("limit", True)
    handle = await caller.start("pizza", "olive")
    pizza = rpc(caller.served.url_of("pizza"), "shop-key")
    done = await pizza.answer(await pizza.until(await task_of(handle), "input-required"), "small")
    assert await handle.result() == {key: value for key, value in done.items() if key != "history"}


async def test_a_terminated_task_fails_its_operation_and_one_that_only_the_archive_has_starts_nothing(
    through_nexus, tmp_path
):
    caller = await through_nexus(Scripted, blob_store={"folder": tmp_path}, archive={})
    client = caller.served.client
    handle = await caller.start("scripted", script("wait"))
    await client.get_workflow_handle((await task_of(handle))["id"]).terminate(reason="wrong tenant")
    assert "wrong tenant" not in str(await cause_of(handle))

    message = Message(message_id="m", parts=[Part(text='{"steps": [["wait"]]}')])
    handle = await caller.start("scripted", message)
    task = await task_of(handle)
    await client.get_workflow_handle(task["id"]).signal("go")
    await handle.result()
    await archive_and_forget(client, task)
    assert "Use GetTask" in str(await caller.failure("scripted", message))
    with pytest.raises(RPCError):
        await client.get_workflow_handle(task["id"]).describe()


async def test_the_same_message_on_another_queue_has_a_task_of_its_own(through_nexus, rpc):
    callers = [await through_nexus(Scripted) for _ in range(2)]
    message = Message(message_id=str(uuid.uuid4()), parts=[Part(text='{"steps": [["ask", "Size?"]]}')])
    handles, tasks = [], []
    for caller in (*callers, callers[1]):
        handles.append(await caller.start("scripted", message))
        tasks.append(await task_of(handles[-1]))
    assert tasks[0] != tasks[1] == tasks[2]
    for caller, task, size in zip(callers, tasks, ("small", "large"), strict=False):
        shop = rpc(caller.served.url, "shop-key")
        await shop.answer(await shop.until(task, "input-required"), size)
    assert [await each.result() for each in handles] == ["small", "large", "large"]
