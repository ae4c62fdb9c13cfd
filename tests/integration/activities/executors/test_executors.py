import contextlib
import json
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from starlette.applications import Starlette
from temporalio.worker import Worker

from a2a_temporal.activities.executors import ExecutorActivities
from a2a_temporal.bridge.listening import listening
from a2a_temporal.contracts import names
from a2a_temporal.settings import Settings
from a2a_temporal.workflows.builtin.executor import ExecutorWorkflow
from examples.executor.pizza import CARD, PizzaExecutor
from tests.support.agents.executors import Scripted
from tests.support.fixtures.executors import CALLERS, SCRIPTED, calls, verbs
from tests.support.rpc import RpcError, eventually, extension, message, refusal, said, state, text


def adopting(executor=SCRIPTED, callers=None, **options):
    return Settings(executors={"adopted": {"executor": executor, **options}}, callers=callers or {})


@pytest.fixture
async def agent(serve, rpc):
    return rpc((await serve(settings=adopting())).url_of("adopted"))


@pytest.fixture(params=["the SDK's handler", "ours"])
def host(request, serve, stack, rpc):
    async def start(executor):
        if request.param == "ours":
            url = (await serve(settings=adopting(f"{executor.__module__}:{executor.__name__}"))).url_of("adopted")
        else:
            handler = DefaultRequestHandler(executor(), InMemoryTaskStore(), CARD)
            stack.push_async_callback(handler.aclose)
            url = await stack.enter_async_context(listening(Starlette(routes=create_jsonrpc_routes(handler, "/"))))
        return rpc(url, headers={"A2A-Version": "1.0"})

    return start


async def test_one_executor_holds_the_same_conversation_under_both_handlers(host):
    pizza = await host(PizzaExecutor)
    task = await pizza.send("mushroom")
    assert (state(task), said(task)) == ("input-required", "Small or large?")
    assert state(await pizza.answer(task, "medium")) == "input-required"

    async with pizza.stream("SendStreamingMessage", message=message("Large", taskId=task["id"])) as stream:
        events = await stream.rest()
    updates = [event["statusUpdate"] for event in events if "statusUpdate" in event]
    chunks = [event["artifactUpdate"] for event in events if "artifactUpdate" in event]
    assert [(state(each), said(each)) for each in updates] == [("working", "Baking."), ("completed", "Enjoy.")]
    assert [(each["artifact"]["parts"], each.get("append", False)) for each in chunks] == [
        ([{"text": "One large "}], False),
        ([{"text": "mushroom"}], True),
    ]
    done = await pizza.get(task)
    assert (state(done), text(done), done["artifacts"][0]["name"]) == ("completed", "One large mushroom", "Order")
    assert (await refusal(pizza.answer(task, "small"))).code == -32004

    dropped = await pizza.cancel(await pizza.send("olive"))
    assert (state(dropped), said(dropped)) == ("canceled", "Order dropped.")


async def test_an_executor_is_given_the_same_task_under_both_handlers(host, tmp_path):
    agent = await host(Scripted)
    task = await agent.send(f"recall {tmp_path}")
    await agent.answer(task, "first")
    assert json.loads(said(await agent.answer(task, "second"))) == {
        "state": "TASK_STATE_INPUT_REQUIRED",
        "status": "Question 1?",
        "history": ["Question 0?", "first"],
        "artifacts": ["note-0", "note-1"],
        "metadata": {"asked": 2},
        "message": "second",
        "ids": [True, True],
    }
    reply = await agent.send(f"reply {tmp_path}")
    assert (reply["role"], reply["parts"]) == ("ROLE_AGENT", [{"text": "Hello."}])


async def test_its_own_card_is_served_at_our_address(serve, rpc):
    served = await serve(settings=adopting(card="examples.executor.pizza:CARD"))
    url = served.url_of("adopted")
    card = (await rpc(url).http.get(f"{url}/.well-known/agent-card.json")).json()
    assert (card["name"], card["version"], card["defaultInputModes"]) == ("Pizza", "2.1.0", ["text/plain"])
    assert card["skills"] == [
        {"id": "order", "name": "Order a pizza", "description": "Name a topping.", "tags": ["food"]}
    ]
    assert card["supportedInterfaces"][0]["url"] == url


async def test_each_ending_keeps_its_message_and_temporal_agrees(serve, rpc, tmp_path):
    served = await serve(settings=adopting())
    agent = rpc(served.url_of("adopted"))
    for word, ending, closed in [
        ("finish", "completed", "COMPLETED"),
        ("reject", "rejected", "FAILED"),
        ("quit", "canceled", "CANCELED"),
        ("fail", "failed", "FAILED"),
    ]:
        task = await agent.send(f"{word} {tmp_path}")
        assert (state(task), said(task)) == (ending, "No.")
        handle = served.client.get_workflow_handle(task["id"])

        async def status(handle=handle):
            return (await handle.describe()).status.name.replace("RUNNING", "")

        assert await eventually(status) == closed
    assert task["status"]["message"]["parts"][1] == {"data": {"code": 7}}
    assert verbs(tmp_path) == ["execute"] * 4
    assert state(await agent.send(f"mute {tmp_path}")) == "completed"


async def test_an_exception_fails_the_task_once_and_only_operators_read_it(serve, rpc, tmp_path):
    url = (await serve(settings=adopting(callers=CALLERS, idempotent=True))).url_of("adopted")
    ann, ops = rpc(url, "ann-key"), rpc(url, "ops-key")
    task = await ann.send(f"crash {tmp_path}")
    assert (state(task), text(task), verbs(tmp_path)) == ("failed", "partial", ["execute"])
    assert "10.0.0.7" not in json.dumps(task)
    assert "10.0.0.7" in extension(await ops.get(task))["failure"]["text"]
    assert "without publishing" in extension(await ops.send(f"nothing {tmp_path}"))["failure"]["text"]
    assert state(await ann.send(f"exit {tmp_path}")) == "failed"
    assert said(await ann.send(f"whoami {tmp_path}", metadata={"shop": "x"})) == "ann {'shop': 'x'}"


async def test_every_status_message_streams_out(agent, tmp_path):
    task = await agent.send(f"tokens {tmp_path}", wait=False)
    async with agent.subscribe(task) as stream:
        await anext(stream)
        (tmp_path / "go").touch()
        events = await stream.rest()
    heard = "".join(said(event["statusUpdate"]) for event in events if "statusUpdate" in event)
    assert heard == "".join(f"{n}," for n in range(200))
    assert [event["artifactUpdate"]["lastChunk"] for event in events if "artifactUpdate" in event] == [False, True]


@pytest.mark.parametrize(("word", "last_words"), [("slow", "Dropped."), ("stubborn", "")])
async def test_a_cancel_in_mid_turn_calls_cancel_once_and_then_stops_execute(agent, tmp_path, word, last_words):
    task = await agent.until(await agent.send(f"{word} {tmp_path}", wait=False), text)
    assert (await refusal(agent.answer(task, "hurry"))).code == -32004
    await agent.cancel(task)
    ended = await agent.until(task, "canceled")
    assert (said(ended), text(ended)) == (last_words, text(task))
    assert calls(tmp_path)[1:] == ["cancel TASK_STATE_WORKING", "stopped"]


async def test_a_deadline_between_turns_calls_cancel(agent, tmp_path):
    deadline = (datetime.now(UTC) + timedelta(seconds=2)).isoformat()
    task = await agent.until(await agent.send(f"recall {tmp_path}", metadata={"deadline": deadline}), "failed")
    assert extension(task)["failure"]["kind"] == "timeout"
    # On a slow machine the deadline may pass before the first turn, and then there is nothing to cancel.
    assert verbs(tmp_path).count("cancel") == 1 or not calls(tmp_path)


async def test_an_answer_that_the_sdk_would_round_is_refused(agent, tmp_path):
    task = await agent.send(f"recall {tmp_path}")
    assert "2^53" in (await refusal(agent.answer(task, {"account": 2**53 + 1}))).message


async def test_authorization_out_of_band_shows_while_execute_waits(agent, tmp_path):
    task = await agent.send(f"authorize {tmp_path}")
    assert (state(task), said(task)) == ("auth-required", "Sign in.")
    (tmp_path / "go").touch()
    assert state(await agent.until(task, lambda now: said(now) == "Signed in.")) == "working"
    (tmp_path / "go-on").touch()
    await agent.until(task, "completed")
    async with agent.subscribe(task, extension(task)["sequence"]) as stream:
        heard = [said(event["statusUpdate"]) for event in await stream.rest() if "statusUpdate" in event]
    assert [each for each in heard if each] == ["Checking.", "Signed in."]
    assert verbs(tmp_path) == ["execute"]


async def test_an_executor_that_returns_while_working_gets_the_next_message(agent, tmp_path):
    task = await agent.until(await agent.send(f"linger {tmp_path}", wait=False), said)

    async def accepted():
        with contextlib.suppress(RpcError):  # Refused until the turn has returned.
            return await agent.answer(task, "more")

    assert said(await eventually(accepted)) == "more"


async def test_an_overtaken_answer_joins_the_history_and_never_answers_a_later_question(serve, rpc, tmp_path):
    served = await serve(settings=adopting().model_copy(update={"max_queued_wait": 0.05}), start_worker=False)
    agent, queue = rpc(served.url_of("adopted")), f"{served.task_queue}.a2a"
    turns = ExecutorActivities(adopting().executors).activities

    def workflows():
        return Worker(served.client, task_queue=queue, workflows=[ExecutorWorkflow], max_cached_workflows=0)

    async def asked_again():
        history = await served.client.get_workflow_handle(task["id"]).fetch_history()
        return [each.workflow_execution_signaled_event_attributes.signal_name for each in history.events].count(
            names.EXECUTOR_STATUS_SIGNAL
        ) == 2

    async with Worker(served.client, task_queue=queue, activities=turns):
        async with workflows():
            task = await agent.until(await agent.send(f"change {tmp_path}", wait=False), "input-required")
        # With no worker for the workflow, it gets the answer and the next question in one workflow task.
        await agent.answer(task, "yes", wait=False)
        (tmp_path / "go").touch()
        await eventually(asked_again)
        async with workflows():
            await agent.until(task, lambda now: said(now) == "Pay?")
            await agent.answer(task, "no", wait=False)
            (tmp_path / "go-on").touch()
            assert said(await agent.until(task, "completed")) == "Tea? yes no"


async def test_events_after_execute_has_returned_are_not_dropped_unseen(serve, rpc, tmp_path, caplog):
    served = await serve(settings=adopting())
    task = await rpc(served.url_of("adopted")).send(f"detach {tmp_path}", wait=False)
    async for event in served.client.get_workflow_handle(task["id"]).fetch_history_events(wait_new_event=True):
        if event.HasField("activity_task_completed_event_attributes"):
            break
    (tmp_path / "go").touch()
    await eventually(lambda: f"Task {task['id']}: the executor published after" in caplog.text)


async def test_an_executor_that_blocks_is_not_taken_for_a_crash(serve, rpc, tmp_path):
    served = await serve(settings=adopting())
    agent = rpc(served.url_of("adopted"))
    task = await agent.send(f"block {tmp_path}", wait=False)

    async def heartbeats():
        [turn] = (await served.client.get_workflow_handle(task["id"]).describe()).raw_description.pending_activities
        return turn.last_heartbeat_time.ToDatetime(UTC) > blocked

    try:
        await eventually(lambda: "blocking" in calls(tmp_path))
        blocked = datetime.now(UTC) + timedelta(seconds=0.5)
        await eventually(heartbeats)
    finally:
        (tmp_path / "go").touch()
    await agent.until(task, "completed")


async def test_a_turn_past_its_timeout_escalates_and_may_be_given_a_result_or_failed(serve, rpc, tmp_path):
    agent = rpc((await serve(settings=adopting(turn_timeout=2))).url_of("adopted"))
    tasks = [await agent.send(f"slow {tmp_path}", wait=False) for _ in range(2)]
    tasks = [await agent.until(task, "input-required") for task in tasks]
    assert "turn_timeout" in extension(tasks[0])["escalation"]["lastError"]

    given = await agent.answer(tasks[0], {"action": "result", "result": "by hand"})
    assert state(given) == "completed" and text(given).endswith("by hand")
    assert state(await agent.answer(tasks[1], "fail")) == "failed"
    assert verbs(tmp_path).count("cancel") == 1


async def test_a_worker_that_shuts_down_in_mid_turn_neither_calls_cancel_nor_ends_the_task(serve, rpc, tmp_path):
    served = await serve(settings=adopting(idempotent=True), start_worker=False)
    agent = rpc(served.url_of("adopted"))
    async with served.worker():
        task = await agent.until(await agent.send(f"tidy {tmp_path}", wait=False), text)
    (tmp_path / "go").touch()
    async with served.worker():
        assert len((await agent.until(task, "completed"))["artifacts"]) == 1
    assert verbs(tmp_path) == ["execute", "stopped", "execute"]


async def test_a_worker_without_the_executor_runs_nothing_and_says_which_setting_it_lacks(serve, rpc, tmp_path):
    name = f"lacking-{uuid.uuid4().hex[:8]}"
    served = await serve(
        settings=Settings(executors={name: {"executor": SCRIPTED, "max_attempts": 1}}), start_worker=False
    )
    await serve(settings=Settings(executors={"other": {"executor": SCRIPTED}}), task_queue=served.task_queue)
    agent = rpc(served.url_of(name))
    task = await agent.send(f"finish {tmp_path}")
    escalation = extension(task)["escalation"]
    assert f"[executors.{name}]" in escalation["lastError"] and escalation["undelivered"]

    await agent.answer(task, "retry")

    async def reported():
        points = (await agent.http.get(f"{served.url}/records/report")).json()["report"]["decisionPoints"]
        return [(each["attempts"], each["escalations"]) for each in points if each["escalations"] == 2]

    assert await eventually(reported) == [(2, 2)]


@pytest.mark.parametrize("name", ["INSTANCE", "make"])
async def test_an_instance_or_a_factory_may_be_named(serve, rpc, tmp_path, name):
    served = await serve(settings=adopting(f"tests.support.agents.executors:{name}"))
    assert state(await rpc(served.url_of("adopted")).send(f"finish {tmp_path}")) == "completed"


@pytest.mark.parametrize(
    ("key", "path", "cause"),
    [
        ("executor", "tests.support.missing:Scripted", "no module named"),
        ("executor", "tests.support.agents.executors:Missing", "has no 'Missing'"),
        ("executor", "tests.support.agents.executors.Scripted", "module:name"),
        ("executor", "tests.support.agents.executors:NOT_AN_EXECUTOR", "not an AgentExecutor"),
        ("executor", "tests.support.agents.executors:NeedsArguments", "takes arguments"),
        ("executor", "tests.support.agents.executors:lacks_a_key", "MODEL_API_KEY"),
        ("executor", "tests.support.agents.executors:exits", "Set MODEL_API_KEY"),
        ("card", "tests.support.agents.executors:lacks_a_key", "MODEL_API_KEY"),
        ("card", "tests.support.agents.executors:Missing", "has no 'Missing'"),
        ("card", "tests.support.agents.executors:NOT_AN_EXECUTOR", "not an AgentCard"),
    ],
)
async def test_a_broken_path_stops_the_start_and_is_named(serve, key, path, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        await serve(settings=adopting(**{key: path}))
    assert path in str(raised.value)
