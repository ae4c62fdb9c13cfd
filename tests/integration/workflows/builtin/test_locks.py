import uuid

import pytest
from temporalio import workflow
from temporalio.client import WorkflowExecutionStatus
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from a2a_temporal import testing
from a2a_temporal.contracts import names
from a2a_temporal.contracts.names import lock_id_of
from tests.support.agents.api import Crowd, Holder, Impatient
from tests.support.rpc import eventually, extension, said, state, text


@pytest.fixture
async def served(serve):
    return await serve(Holder, Impatient, Crowd)


@pytest.fixture
def holders(served, rpc):
    return rpc(served.url_of("holder"))


@pytest.fixture
def resource():
    return f"account/{uuid.uuid4()}"


async def queue(holders, resource):
    task = await holders.send(resource, wait=False)
    return await holders.until(task, lambda now: resource in said(now))


async def holding(holders, task):
    return await holders.until(task, lambda now: said(now) == "Holding.")


async def test_tasks_take_turns_in_order_and_say_what_they_wait_for(served, holders, resource):
    line = [await holders.send(resource), *[await queue(holders, resource) for _ in range(3)]]
    assert said(line[1]) == f"Waiting for '{resource}', which another task holds."
    assert extension(line[1])["progress"] == {"step": "lock"}
    assert said(await holders.send(f"{resource}/other")) == "Holding."

    while line:
        holder = await holding(holders, line.pop(0))
        assert "progress" not in extension(holder)
        assert [state(await holders.get(each)) for each in line] == ["working"] * len(line)
        assert said(await holders.answer(holder, "release")) == "Released."

    assert await served.client.get_workflow_handle(lock_id_of(resource)).result() is None
    history = await served.client.get_workflow_handle(holder["id"]).fetch_history()
    signals = {event.workflow_execution_signaled_event_attributes.signal_name for event in history.events}
    assert "a2a.lock-check" not in signals, "a plain release costs no question back to the task"


async def test_a_lock_is_shared_across_queues_and_outlives_the_one_it_began_on(serve, served, rpc, holders, resource):
    retired = await serve(Holder, start_worker=False)
    elsewhere = rpc(retired.url_of("holder"))
    async with retired.worker():
        first = await elsewhere.until(await elsewhere.send(resource, wait=False), "input-required")
        second = await queue(holders, resource)
        await elsewhere.answer(first, "release", wait=False)
        await holding(holders, second)

        async def moved():
            lock = await served.client.get_workflow_handle(lock_id_of(resource)).describe()
            return lock.task_queue == f"{served.task_queue}.a2a"

        await eventually(moved)
    third = await queue(holders, resource)
    await holders.answer(second, "release")
    await holding(holders, third)


@pytest.mark.parametrize("how", ["cancel", "native cancel", "terminate"])
async def test_a_stopped_holder_frees_the_lock_and_a_stopped_waiter_leaves_the_line(served, holders, resource, how):
    holder = await holders.send(resource)
    waiter, last = await queue(holders, resource), await queue(holders, resource)

    for task in (waiter, holder):
        assert state(await holders.get(last)) == "working"
        handle = served.client.get_workflow_handle(task["id"])
        await {"cancel": lambda t=task: holders.cancel(t), "native cancel": handle.cancel}.get(how, handle.terminate)()
        await holders.until(task, "failed" if how == "terminate" else "canceled")

    await holding(holders, last)


async def test_a_wait_that_is_given_up_leaves_nothing_in_the_line(served, rpc, holders, resource):
    holder = await holders.send(resource)
    assert said(await rpc(served.url_of("impatient")).send(resource)) == "Gave up."
    waiter = await queue(holders, resource)
    await holders.answer(holder, "release")
    await holding(holders, waiter)


async def test_a_stalled_holder_keeps_the_lock(served, holders, resource):
    holder, waiter = await holders.send(resource), await queue(holders, resource)
    await holders.answer(holder, "bug")
    await holders.until(holder, lambda now: extension(now).get("stalled"))

    history = await served.client.get_workflow_handle(holder["id"]).fetch_history()
    asks_to_cancel = "request_cancel_external_workflow_execution_initiated_event_attributes"
    assert not any(event.HasField(asks_to_cancel) for event in history.events)
    await served.client.get_workflow_handle(holder["id"]).terminate()
    await holding(holders, waiter)


async def test_a_terminated_claim_does_not_block_the_line(served, holders, resource):
    holder = await holders.send(resource)
    waiter, last = await queue(holders, resource), await queue(holders, resource)
    for task in (waiter, holder):
        [claim] = (await served.client.get_workflow_handle(task["id"]).describe()).raw_description.pending_children
        await served.client.get_workflow_handle(claim.workflow_id).terminate()

    assert "broken off" in said(await holders.until(waiter, "failed"))
    assert state(await holders.get(last)) == "working"
    await holders.answer(holder, "release")
    await holding(holders, last)


@pytest.mark.parametrize("then", ["release", "terminate"])
async def test_cancelling_a_claim_or_the_lock_leaves_the_lock_with_its_holder(served, holders, resource, then):
    holder = await holders.send(resource)
    waiter, last = await queue(holders, resource), await queue(holders, resource)
    lock = served.client.get_workflow_handle(lock_id_of(resource))
    claims = []
    for task in (holder, waiter):
        [claim] = (await served.client.get_workflow_handle(task["id"]).describe()).raw_description.pending_children
        claims.append(served.client.get_workflow_handle(claim.workflow_id, run_id=claim.run_id))
    await lock.cancel()
    for claim in claims:
        await claim.cancel()
    assert "broken off" in said(await holders.until(waiter, "failed"))

    async def settled():
        return (await claims[0].describe()).close_time

    await eventually(settled)
    assert "Waiting" in said(await queue(holders, resource))
    assert state(await holders.get(last)) == "working"
    if then == "release":
        await holders.answer(holder, "release")
    else:
        await served.client.get_workflow_handle(holder["id"]).terminate()
    await holding(holders, last)


@workflow.defn
class FirstReleaseHolder:
    """Releases with no reason, and lets the claim's first checks pass, as it would on a worker of the first release."""

    @workflow.run
    async def run(self, lock_id: str, queue: str) -> None:
        turns, checks = [], []
        workflow.set_signal_handler(names.LOCK_TURN_SIGNAL, lambda *values: turns.append(values))
        workflow.set_signal_handler(names.LOCK_CHECK_SIGNAL, lambda *values: checks.append(values))
        claim = await workflow.start_child_workflow(names.CLAIM_WORKFLOW, lock_id, task_queue=queue)
        await workflow.wait_condition(lambda: bool(turns))
        await workflow.get_external_workflow_handle(claim.id).cancel()
        await workflow.wait_condition(lambda: len(checks) > 2)
        await workflow.get_external_workflow_handle(claim.id).signal(names.LOCK_LEAVE_SIGNAL)
        await claim


async def test_a_release_on_an_older_worker_frees_the_lock_once_a_newer_one_answers(served, holders, resource):
    queue = uuid.uuid4().hex
    arguments = [lock_id_of(resource), names.side_queue_of(served.task_queue)]
    runner = UnsandboxedWorkflowRunner()
    async with Worker(served.client, task_queue=queue, workflows=[FirstReleaseHolder], workflow_runner=runner):
        await served.client.execute_workflow(FirstReleaseHolder.run, args=arguments, id=queue, task_queue=queue)
    await holding(holders, await holders.send(resource, wait=False))


async def test_the_line_outlives_its_workers(serve, rpc, resource):
    served = await serve(Holder, start_worker=False)
    holders = rpc(served.url_of("holder"))
    async with served.worker():
        holder, waiter = await holders.send(resource), await queue(holders, resource)
    await served.client.get_workflow_handle(holder["id"]).terminate()
    async with served.worker():
        await holding(holders, waiter)


async def test_a_busy_lock_starts_new_histories_and_still_excludes(stack, rpc, resource):
    early = {"limit.historyCount.suggestContinueAsNew": 30}
    own = await stack.enter_async_context(testing.TemporalServer(dynamic_config=early))
    served = await stack.enter_async_context(testing.serve(own.address, Crowd))

    assert text(await rpc(served.url_of("crowd")).send(resource)) == "1 of 4"

    async def continued():
        runs = served.client.list_workflows(f"WorkflowId = '{lock_id_of(resource)}'")
        return [run async for run in runs if run.status is WorkflowExecutionStatus.CONTINUED_AS_NEW]

    assert await eventually(continued)
