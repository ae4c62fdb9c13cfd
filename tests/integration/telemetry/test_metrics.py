import logging
import re

import pytest
from temporalio.client import Client
from temporalio.worker import Replayer

from a2a_temporal import A2APlugin
from a2a_temporal.bridge import create_app
from a2a_temporal.bridge.listening import listening
from a2a_temporal.testing import TemporalServer
from tests.contract.agents import Echo
from tests.support.metrics import PAGE, Scrape
from tests.support.receivers import Receiver, all_sent, settings
from tests.support.rpc import eventually

from .agents import Metered


@pytest.fixture(autouse=True)
def uncached(intervals):
    intervals(metrics_cache=0)


async def scrape(client):
    return Scrape((await client.http.get(f"{client.url}/metrics")).raise_for_status().text)


async def shows(client, name, value, **labels):
    async def probe():
        return (await scrape(client))(name, **labels) == value

    await eventually(probe)


async def test_states_durations_failures_and_escalations_are_counted_without_a_callers_text(serve, rpc):
    served = await serve(Metered)
    client = rpc(served.url)
    before = await scrape(client)
    done, failed, deciding, terminated = [await client.send("private words") for _ in range(4)]
    await client.call("EscalateTask", id=done["id"], reason="private reason")
    await client.answer(done, "private answer")
    await client.answer(failed, "fail privately")
    await client.answer(deciding, "decide privately")
    await served.client.get_workflow_handle(terminated["id"]).terminate()

    for state, more in {"completed": 1, "failed": 2, "input-required": 1, "working": 0}.items():
        await shows(client, "a2a_tasks", before("a2a_tasks", state=state) + more, agent="metered", state=state)
    histories = served.client.list_workflows(f"TaskQueue = '{served.task_queue}'").map_histories()
    await Replayer(workflows=[Metered], plugins=[A2APlugin()]).replay_workflows(histories)
    after = await scrape(client)

    def rise(name, **labels):
        return after(name, agent="metered", **labels) - before(name, agent="metered", **labels)

    assert rise("a2a_task_duration_seconds_count", state="completed") == 1
    assert rise("a2a_task_state_seconds_count", state="submitted") == 4
    assert rise("a2a_task_state_seconds_count", state="input-required") == 3
    assert rise("a2a_task_state_seconds_sum", state="input-required") > 0
    assert rise("a2a_task_failures_total", kind="execution") == 1
    assert [rise("a2a_escalations_total", kind=kind) for kind in ("flag", "moved-up", "decision")] == [1, 1, 1]
    assert "private" not in after.text
    ours = {family.name for family in after.families if family.name.startswith("a2a_")}
    documented = set(re.findall(r"^\| `(a2a_\w+?)(?:_total)?` \|", PAGE, re.MULTILINE))
    assert {name for name in ours if not name.endswith("_created")} == documented


async def test_open_streams_are_counted(serve, rpc):
    client = rpc((await serve(Metered)).url)
    task = await client.send("hi")
    async with client.subscribe(task) as first, client.subscribe(task) as second:
        await anext(first), await anext(second)
        now = await scrape(client)
        assert (now("a2a_open_streams"), now("a2a_watched_tasks")) == (2, 1)
    await shows(client, "a2a_open_streams", 0)


async def test_a_failing_webhook_is_backlog_until_it_recovers_or_dies(serve, rpc, stack):
    served = await serve(Echo, settings=settings())
    client, recovering, dying = rpc(served.url), await Receiver(503).start(stack), await Receiver(503).start(stack)
    before = await scrape(client)
    tasks = [await client.send("hi", configuration=hook.on_send()) for hook in (recovering, dying)]
    await shows(client, "a2a_webhook_backlog", 2)
    await shows(client, "a2a_webhooks_dead", 0)

    recovering.status, dying.status = 200, 410
    for task in tasks:
        await all_sent(served, task)
    await shows(client, "a2a_webhook_backlog", 0)
    await shows(client, "a2a_webhooks_dead", 1)
    await shows(client, "a2a_webhooks_given_up_total", before("a2a_webhooks_given_up_total") + 1)
    delivered = before("a2a_webhook_posts_total", outcome="delivered")
    await shows(client, "a2a_webhook_posts_total", delivered + 3, outcome="delivered")


async def test_the_page_says_when_temporal_is_down_and_gives_no_stale_count(rpc, stack):
    server = await stack.enter_async_context(TemporalServer())
    app = create_app(await Client.connect(server.address, plugins=[A2APlugin()]), agents=[Echo])
    client = rpc(await stack.enter_async_context(listening(app)))
    await shows(client, "a2a_temporal_up", 1)
    await server.stop()
    down = await scrape(client)
    assert "a2a_temporal_up 0" in down.text
    assert "a2a_tasks{" not in down.text


async def test_each_transition_is_logged_once_with_its_duration_and_no_content(serve, rpc, caplog):
    caplog.set_level(logging.DEBUG, "a2a_temporal")
    served = await serve(Metered)
    client = rpc(served.url)
    task = await client.send("private words")
    await client.answer(task, "fail privately")
    history = await served.client.get_workflow_handle(task["id"]).fetch_history()
    await Replayer(workflows=[Metered], plugins=[A2APlugin()]).replay_workflow(history)

    ours = [record for record in caplog.records if record.name.startswith("a2a_temporal")]
    moves = [record for record in ours if getattr(record, "task_id", None) == task["id"]]
    assert [record.transition for record in moves] == [
        "submitted->working",
        "working->input-required",
        "input-required->working",
        "working->failed",
    ]
    assert moves[2].duration > 0
    assert sum(record.duration for record in moves) == pytest.approx(moves[-1].age)
    assert moves[-1].failure == "execution"
    assert "private" not in str([vars(record) for record in ours])
