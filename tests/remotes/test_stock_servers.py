"""Servers that others wrote, each reached both ways: by a workflow's `RemoteAgent` and through a proxy."""

import asyncio
import uuid

import pytest

from a2a_temporal.settings import Settings
from tests.support.rpc import eventually, extension, said, state, text

from . import stock
from .agents import Caller
from .test_check import report


@pytest.fixture(scope="module", params=stock.SERVERS)
def url(request):
    with stock.running(request.param) as url:
        yield url


@pytest.fixture
async def both_ways(url, serve, rpc):
    """Runs a check with a client for each way, and a word that no other check uses."""
    served = await serve(Caller, remotes={"oracle": url}, settings=Settings(proxies={"clerk": {"url": url}}))
    clients = [rpc(served.url_of(name)) for name in ("caller", "clerk")]
    return lambda check: asyncio.gather(*(check(client, uuid.uuid4().hex) for client in clients))


async def test_a_message_sent_twice_reaches_the_agent_once_and_gives_its_result(url, both_ways):
    async def check(client, word):
        tasks = await asyncio.gather(*(client.send(word, messageId=word) for _ in range(2)))
        assert [text(each) for each in tasks] == [word.upper()] * 2
        assert len(await stock.seen(url, word)) == 1

    await both_ways(check)


async def test_chunks_arrive_once_and_in_order(both_ways):
    async def check(client, word):
        assert text(await client.send(f"count {word}")) == "abc"

    await both_ways(check)


async def test_a_question_comes_up_and_its_answer_goes_down(url, both_ways):
    async def check(client, word):
        task = await client.send(f"ask {word}")
        assert (state(task), said(task)) == ("input-required", "Who is there?")
        assert text(await client.answer(task, word)) == f"Hello, {word}"
        assert len(await stock.seen(url, word)) == 1

    await both_ways(check)


async def test_a_failure_fails_the_task_and_is_not_retried(url, both_ways):
    async def check(client, word):
        task = await client.send(f"fail {word}")
        assert (state(task), extension(task)["failure"]["kind"]) == ("failed", "execution")
        assert len(await stock.seen(url, f"fail {word}")) == 1

    await both_ways(check)


async def test_a_cancel_reaches_the_agent(url, both_ways):
    async def check(client, word):
        async def reached():
            return (await stock.seen(url, f"hang {word}"))[0]["cancelled"]

        task = await client.send(f"hang {word}", wait=False)
        await eventually(lambda: stock.seen(url, f"hang {word}"))
        await client.cancel(task)
        await client.until(task, "canceled")
        await eventually(reached)

    await both_ways(check)


async def test_check_passes_it(url):
    found = await report(url)
    assert (found["errors"], found["skills"], found["streams"]) == ([], ["shout"], True)
