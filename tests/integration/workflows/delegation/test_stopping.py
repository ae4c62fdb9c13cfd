"""Cancels, deadlines and timeouts reach the remote."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import CancelledError

from tests.support.agents.delegation import Fan, Job, Plain, Starter
from tests.support.cases import side_by_side
from tests.support.fixtures.delegation import Gated, delegations, shows
from tests.support.rpc import eventually, extension


async def test_a_cancel_during_the_first_reply_reaches_the_remote_once_its_id_is_known(desk, scripted):
    remote, release = await scripted(Gated(), lists=False), asyncio.Event()
    remote.fault("send", hold=release)
    caller = await desk(remote)
    task = await caller.begin()
    await eventually(lambda: remote.tasks)
    canceling = asyncio.create_task(caller.rpc.cancel(task))
    await caller.rpc.until(task, shows(cancel="requested"))
    release.set()
    await canceling
    assert shows(cancel="confirmed", taskId=remote.tasks[0].id)(await caller.rpc.until(task, "canceled"))
    assert remote.tasks[0].state == "canceled"


async def test_a_cancel_finds_the_task_of_a_remote_that_blocks(desk, scripted):
    remote = await scripted(Gated(), blocks=True)
    caller = await desk(remote)
    task = await caller.begin()
    await eventually(lambda: remote.tasks)
    await caller.rpc.cancel(task)
    assert shows(cancel="confirmed")(await caller.rpc.until(task, "canceled"))
    assert remote.tasks[0].state == "canceled"


@side_by_side(
    ("fault", "recorded", "left"),
    [
        ({"error": -32002}, "refused", "working"),
        ({"status": 403}, "refused", "working"),
        ({"drop": True, "handled": True}, "confirmed", "canceled"),
    ],
)
async def test_the_parent_ends_canceled_and_records_what_the_remote_said(desk, scripted, fault, recorded, left):
    remote = await scripted(Gated())
    remote.fault("cancel", **fault)
    caller = await desk(remote)
    task = await caller.rpc.until(await caller.begin(), shows(state="working"))
    await caller.rpc.cancel(task)
    assert shows(cancel=recorded, state=left)(await caller.rpc.until(task, "canceled"))


async def test_a_native_cancel_of_a_plain_workflow_reaches_the_remote(desk, scripted):
    remote = await scripted(Gated())
    handle = await (await desk(remote)).start(Plain, Job())
    await eventually(lambda: remote.received("subscribe"))
    await handle.cancel()
    with pytest.raises(WorkflowFailureError) as ended:
        await handle.result()
    assert isinstance(ended.value.cause, CancelledError)
    assert remote.tasks[0].state == "canceled"


async def test_a_workflow_leaves_no_remote_task_running_whether_or_not_it_cancels(desk, scripted):
    remote = await scripted(Gated())
    caller = await desk(remote, workflows=[Starter])
    assert [await caller.run(Starter, cancel) for cancel in (True, False)] == [True, False]
    assert [task.state for task in remote.tasks] == ["canceled"] * 2


async def test_one_failure_in_a_fan_out_cancels_the_other_calls(desk, scripted):
    async def mixed(task):
        if task.text == "asks":
            await task.ask("Well?")
        if task.text != "bad":
            await asyncio.Event().wait()
        await others_under_way.wait()
        task.status("failed", "No")

    others_under_way = asyncio.Event()
    remote = await scripted(mixed)
    caller = await desk(remote, agent=Fan)
    task = await caller.rpc.send("slow asks bad", wait=False)
    await caller.rpc.until(task, lambda now: sum("taskId" in each for each in delegations(now)) == 3)
    others_under_way.set()
    task = await caller.rpc.until(task, "failed")
    ends = {each.text: each.state for each in remote.tasks}
    assert ends == {"slow": "canceled", "asks": "canceled", "bad": "failed"}
    assert [each.get("cancel") for each in delegations(task)] == ["confirmed", "confirmed", None]


async def test_a_timeout_is_passed_on_as_the_deadline_and_cancels_the_remote(desk, scripted):
    remote = await scripted(Gated())
    caller = await desk(remote)
    for seconds in (1, 5, 25):  # On a slow machine a short one passes before the call is made.
        outcome = await caller.plain(timeout=seconds)
        if remote.tasks:
            break
    assert (outcome["kind"], outcome["state"], remote.tasks[0].state) == ("timeout", "canceled", "canceled")
    assert datetime.fromisoformat(remote.tasks[0].metadata["deadline"]) <= datetime.now(UTC)


async def test_the_tasks_deadline_fails_it_and_leaves_no_remote_task_running(desk, scripted):
    remote = await scripted(Gated())
    caller = await desk(remote)
    deadline = (datetime.now(UTC) + timedelta(seconds=2)).isoformat()
    task = await caller.rpc.until(await caller.begin(metadata={"deadline": deadline}), "failed")
    assert extension(task)["failure"]["kind"] == "timeout"
    # On a slow machine the deadline passes before the call is made, and both lists are empty.
    assert [each.state for each in remote.tasks] == ["canceled" for _ in delegations(task)]
    assert all(each["cancel"] == "confirmed" for each in delegations(task))


async def test_a_cancel_still_reaches_a_remote_that_comes_back_after_the_task_has_ended(desk, scripted):
    known, unknown = await scripted(Gated()), await scripted(Gated())
    known.fault("cancel", status=503, retry_after=0.01, times=None)
    unknown.fault("send", drop=True, handled=True)
    unknown.fault("list", status=503, retry_after=0.01, times=None)
    caller = await desk(known=known, unknown=unknown)

    async def check(name, remote, ready):
        task = await caller.rpc.until(await caller.begin(name), ready)
        await caller.rpc.cancel(task)
        assert shows(cancel="unconfirmed")(await caller.rpc.until(task, "canceled"))
        remote.heal()
        await eventually(lambda: remote.tasks[0].state == "canceled")

    await asyncio.gather(
        check("known", known, shows(state="working")), check("unknown", unknown, lambda _: unknown.tasks)
    )


async def test_a_call_with_no_attempts_or_no_time_fails_its_task_and_sends_nothing(desk, scripted):
    remote = await scripted()
    caller = await desk(remote)
    for option, kind in [("max_attempts", "rejected"), ("lease", "rejected"), ("timeout", "timeout")]:
        outcome = await caller.call(**{option: 0})
        assert (outcome["kind"], option in outcome["reason"]) == (kind, True)
    assert not remote.ledger
