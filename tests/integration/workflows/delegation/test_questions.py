"""A remote's questions, and chains of agents."""

import asyncio

import pytest

from a2a_temporal import Settings
from a2a_temporal.bridge import create_app
from a2a_temporal.bridge.listening import listening
from tests.support.agents.delegation import Forward, Leaf, Relay
from tests.support.cases import side_by_side
from tests.support.fixtures.delegation import CALLERS, delegations, shows
from tests.support.rpc import eventually, extension, refusal, said, state, text


async def survey(task):
    colour, size = await task.ask("Which colour?"), await task.ask("Which size?")
    return f"{colour['parts'][0]['text']}, {size['parts'][0]['text']}"


@side_by_side("dialect", [{}, {"version": "0.3"}, {"binding": "HTTP+JSON", "streams": False}])
async def test_questions_reach_our_caller_and_answers_reach_the_remote(desk, scripted, dialect):
    remote = await scripted(survey, **dialect)
    caller = await desk(agent=Forward, next=remote)
    task = await caller.rpc.send("shirt")
    assert (state(task), said(task)) == ("input-required", "Which colour?")
    task = await caller.rpc.answer(task, "red")
    assert (state(task), said(task)) == ("input-required", "Which size?")
    assert text(await caller.rpc.answer(task, "large")) == "red, large"
    assert (len(remote.tasks), len(remote.received("send"))) == (1, 3)


async def test_a_question_that_still_shows_after_its_answer_is_not_asked_again_but_a_repeat_is(desk, scripted):
    async def sluggish(task):
        for _ in range(2):
            task.status("input-required", "Sure?")
            await task.receive()
            await asyncio.sleep(0.7)
        return "done"

    caller = await desk(agent=Forward, next=await scripted(sluggish))
    task = await caller.rpc.answer(await caller.rpc.send("go"), "yes")
    assert extension(task)["question"]["id"] == "q2"
    assert text(await caller.rpc.answer(task, "yes")) == "done"


async def test_a_callback_answers_instead_and_without_one_a_plain_workflow_cancels_and_raises(desk, scripted):
    remote = await scripted(survey)
    caller = await desk(remote)
    answers = {"Which colour?": "red", "Which size?": "large"}
    assert await caller.call(on_question=answers) == await caller.plain(on_question=answers) == {"result": "red, large"}
    outcome = await caller.plain()
    assert "on_question" in outcome["reason"]
    assert outcome["state"] == remote.tasks[-1].state == "canceled"


async def test_only_the_assignee_answers_a_remotes_question(desk, scripted, rpc):
    remote = await scripted(survey)
    caller = await desk(remote, settings=Settings(callers=CALLERS), key="owner-key")
    task = await caller.rpc.until(await caller.begin(assignee="managers"), "input-required")
    assert "managers" in (await refusal(caller.rpc.answer(task, "red"))).message
    await rpc(caller.served.url, "manager-key").answer(task, "blue", wait=False)
    await eventually(lambda: len(remote.tasks[0].history) == 2)
    assert remote.tasks[0].history[1]["parts"] == [{"text": "blue"}]


async def test_authorization_is_relayed_without_the_reply_and_withdrawn_when_the_remote_goes_on(desk, scripted):
    granted = asyncio.Event()

    async def guarded(task):
        await task.ask("Sign in to the bank", state="auth-required")
        task.status("auth-required", "Sign in to the shop")
        await granted.wait()
        return "paid"

    remote = await scripted(guarded)
    caller = await desk(agent=Forward, next=remote)
    task = await caller.rpc.send("pay")
    assert (state(task), said(task)) == ("auth-required", "Sign in to the bank")
    task = await caller.rpc.answer(task, "my password is hunter2")
    assert (state(task), said(task)) == ("auth-required", "Sign in to the shop")
    granted.set()
    assert text(await caller.rpc.until(task, "completed")) == "paid"
    assert "hunter2" not in str(remote.ledger)


async def test_an_answer_whose_reply_was_lost_is_not_sent_again(desk, scripted):
    remote = await scripted(survey)
    caller = await desk(agent=Forward, next=remote)
    task = await caller.rpc.send("shirt")
    remote.fault("send", drop=True, handled=True)
    assert said(await caller.rpc.answer(task, "red")) == "Which size?"
    assert len(remote.received("send")) == 2


async def test_a_delegation_crosses_continue_as_new_with_one_send_and_each_chunk_once(desk, scripted):
    async def spell(task):
        for letter in "abc":
            task.add_artifact(letter, append=True)
            await asyncio.sleep(0.4)
        task.add_artifact((await task.ask("And?"))["parts"][0]["text"], append=True)

    remote = await scripted(spell)
    caller = await desk(remote, agent=Relay)
    task = await caller.rpc.answer(await caller.rpc.send({}), "d")
    assert (state(task), text(task)) == ("completed", "abcd")
    assert [each["taskId"] for each in delegations(task)] == [each.id for each in remote.tasks]
    first_event = (await caller.handle(task).fetch_history()).events[0]
    assert first_event.workflow_execution_started_event_attributes.continued_execution_run_id


@pytest.fixture
async def chain(serve, rpc):
    """Clients of three agents, of which each calls the next."""
    leaf = await serve(Leaf)
    middle = await serve(Forward, remotes={"next": leaf.url})
    top = await serve(Forward, remotes={"next": middle.url})
    return [rpc(each.url) for each in (top, middle, leaf)]


async def down(chain, task):
    tasks = [await chain[0].get(task)]
    for client in chain[1:]:
        tasks.append(await client.get({"id": delegations(tasks[-1])[0]["taskId"]}))
    return tasks


async def test_an_answer_travels_down_a_chain_and_a_refusal_comes_back_up(chain):
    top = chain[0]
    task = await top.send("apples")
    assert (said(task), extension(task)["question"]["schema"]) == ("How many?", {"type": "integer"})
    task = await top.answer(task, "several")
    assert state(task) == "input-required"
    assert "not accepted" in said(task)
    assert "integer" in said(task)
    assert text(await top.answer(task, "3")) == "3 apples"
    assert [state(each) for each in await down(chain, task)] == ["completed"] * 3


async def test_an_answer_given_at_the_leaf_closes_the_question_all_the_way_up(chain):
    task = await chain[0].send("apples")
    await chain[2].answer((await down(chain, task))[2], "4")
    assert text(await chain[0].until(task, "completed")) == "4 apples"


async def test_a_cancel_reaches_the_leaf_and_each_agent_records_the_confirmation(chain):
    task = await chain[0].send("apples")
    await chain[0].cancel(task)
    await chain[0].until(task, "canceled")
    tasks = await down(chain, task)
    assert [state(each) for each in tasks] == ["canceled"] * 3
    assert all(map(shows(cancel="confirmed", state="canceled"), tasks[:2]))


async def test_a_loop_of_agents_is_refused_at_the_hop_limit(serve, stack, rpc):
    async def later(scope, receive, send):
        if scope["type"] == "http":
            await app(scope, receive, send)

    url = await stack.enter_async_context(listening(later))
    served = await serve(Forward, remotes={"next": url})
    app = create_app(served.client, agents=[Forward], settings=Settings(task_queue=served.task_queue, max_hops=3))
    client = rpc(served.url)
    tasks = [await client.send("round")]
    while task_id := delegations(tasks[-1])[0].get("taskId"):
        tasks.append(await client.get({"id": task_id}))
    assert [state(each) for each in tasks] == ["failed"] * 3
    assert "looks like a loop" in extension(tasks[-1])["failure"]["text"]
