from tests.support.fixtures.delegation import Gated, shows
from tests.support.rpc import data, eventually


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
