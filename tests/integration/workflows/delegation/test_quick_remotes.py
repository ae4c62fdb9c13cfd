import asyncio

import pytest

from a2a_temporal.activities.remote import activities
from a2a_temporal.testing.remote import ScriptedRemote
from tests.support.fixtures.delegation import Gated, shows
from tests.support.rpc import PATIENCE, data, eventually


async def test_a_remote_that_answers_at_once_costs_one_activity_until_it_slows_down(desk, scripted):
    script = Gated()
    script.gate.set()
    remote = await scripted(script)
    caller = await desk(remote)

    async def takes_one_activity():
        task = await caller.rpc.until(await caller.begin(), "completed")
        assert data(task) == {"result": "42"}
        events = (await caller.handle(task).fetch_history()).events
        return sum(event.HasField("activity_task_scheduled_event_attributes") for event in events) == 1

    await eventually(takes_one_activity)
    sent = len(remote.tasks)
    script.gate.clear()
    task = await caller.begin()
    await caller.rpc.until(task, shows(state="working"))
    script.gate.set()
    assert (await caller.outcome(task), len(remote.tasks)) == ({"result": "42"}, sent + 1)


async def test_one_look_that_comes_too_late_costs_later_calls_nothing(desk, scripted, monkeypatch):
    ended = asyncio.Event()

    async def ends_as_the_reply_travels(task):
        task.status("working")
        for _ in range(50):  # Turns of the loop, in which the reply is made.
            await asyncio.sleep(0)
        ended.set()
        return "42"

    remote = await scripted(ends_as_the_reply_travels, streams=False)
    remote.fault("send", times=None, hold=ended)
    caller = await desk(remote)
    monkeypatch.setattr(activities, "_SLOW_SECONDS", PATIENCE)
    for seconds, expected in ((PATIENCE, 2), (PATIENCE, 1), (0, 2), (PATIENCE, 1)):
        monkeypatch.setattr(activities, "_GLANCE_SECONDS", seconds)
        ended.clear()
        task = await caller.rpc.until(await caller.begin(), "completed")
        events = (await caller.handle(task).fetch_history()).events
        assert sum(event.HasField("activity_task_scheduled_event_attributes") for event in events) == expected


class EndsAsItReplies(ScriptedRemote):
    """Replies that it works, and has ended by the time that the reply arrives. It heeds `historyLength`."""

    def __init__(self, finish):
        super().__init__(Gated(), streams=False)
        self._finish = finish

    async def _perform(self, operation, params, wants_stream):
        result = await super()._perform(operation, params, wants_stream)
        if operation == "send":
            self._finish(self.tasks[-1])
            self.tasks[-1].status("completed")
        if operation == "get" and "historyLength" in params:
            result["history"] = result["history"][-params["historyLength"] :]
        return result


@pytest.fixture
def after_a_quick_call(desk, stack, monkeypatch):
    """Gives the ended task of a call that follows one with a plain result."""

    async def call(finish, **options):
        def finish_either(task):
            return task.add_artifact("42") if task.text == "plain" else finish(task)

        monkeypatch.setattr(activities, "_SLOW_SECONDS", PATIENCE)
        monkeypatch.setattr(activities, "_GLANCE_SECONDS", PATIENCE)
        caller = await desk(await stack.enter_async_context(EndsAsItReplies(finish_either)))
        assert await caller.plain(input="plain") == {"result": "42"}
        return await caller.rpc.until(await caller.begin(**options), "completed")

    return call


async def test_a_quick_remote_may_give_a_result_that_fits_only_when_relayed_in_pages(after_a_quick_call):
    def add_many(task):
        for number in range(110):
            task.add_artifact("x" * 14_000, artifact_id=str(number))

    task = await after_a_quick_call(add_many, relay=True, returns="none")
    *relayed, outcome = (artifact["parts"][0] for artifact in task["artifacts"])
    assert (outcome["data"], [len(part["text"]) for part in relayed]) == ({"result": None}, [14_000] * 110)


async def test_a_quick_remote_may_give_its_result_in_more_messages_than_one_look_asks_for(after_a_quick_call):
    pieces = [f" word{number}" for number in range(30)]

    def say_in_pieces(task):
        task.history += [{"messageId": each, "role": "ROLE_AGENT", "parts": [{"text": each}]} for each in pieces]

    assert data(await after_a_quick_call(say_in_pieces)) == {"result": "".join(pieces)}
