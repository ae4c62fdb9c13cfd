"""Servers that others wrote, each reached both ways: by a workflow's `RemoteAgent` and through a proxy."""

import asyncio
import uuid

import pytest

from a2a_temporal.settings import Settings
from tests.support.agents.remotes import Caller
from tests.support.checking import report
from tests.support.rpc import eventually, extension, said, state, text

from . import stock


async def a_message_sent_twice_reaches_the_agent_once_and_gives_its_result(url, client, word):
    tasks = await asyncio.gather(*(client.send(word, messageId=word) for _ in range(2)))
    assert [text(each) for each in tasks] == [word.upper()] * 2
    assert len(await stock.seen(url, word)) == 1


async def chunks_arrive_once_and_in_order(url, client, word):
    assert text(await client.send(f"count {word}")) == "abc"


async def a_question_comes_up_and_its_answer_goes_down(url, client, word):
    task = await client.send(f"ask {word}")
    assert (state(task), said(task)) == ("input-required", "Who is there?")
    assert text(await client.answer(task, word)) == f"Hello, {word}"
    assert len(await stock.seen(url, word)) == 1


async def a_failure_fails_the_task_and_is_not_retried(url, client, word):
    task = await client.send(f"fail {word}")
    assert (state(task), extension(task)["failure"]["kind"]) == ("failed", "execution")
    assert len(await stock.seen(url, f"fail {word}")) == 1


async def a_cancel_reaches_the_agent(url, client, word):
    async def reached():
        return (await stock.seen(url, f"hang {word}"))[0]["cancelled"]

    task = await client.send(f"hang {word}", wait=False)
    await eventually(lambda: stock.seen(url, f"hang {word}"))
    await client.cancel(task)
    await client.until(task, "canceled")
    await eventually(reached)


PROMISES = [
    a_message_sent_twice_reaches_the_agent_once_and_gives_its_result,
    chunks_arrive_once_and_in_order,
    a_question_comes_up_and_its_answer_goes_down,
    a_failure_fails_the_task_and_is_not_retried,
    a_cancel_reaches_the_agent,
]


@pytest.fixture(params=stock.SERVERS)
def url(request):
    with stock.running(request.param) as url:
        yield url


async def test_a_stock_server_passes_check_and_every_promise_holds_both_ways(url, serve, rpc):
    found = await report(url)
    assert (found["errors"], found["skills"], found["streams"]) == ([], ["shout"], True)
    served = await serve(Caller, remotes={"oracle": url}, settings=Settings(proxies={"clerk": {"url": url}}))
    clients = [rpc(served.url_of(name)) for name in ("caller", "clerk")]
    await asyncio.gather(*(promise(url, client, uuid.uuid4().hex) for promise in PROMISES for client in clients))
