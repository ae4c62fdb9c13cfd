import uuid

from a2a_temporal.settings import Settings
from tests.support.agents.api import Memory, OtherMemory
from tests.support.rpc import data

CALLERS = {
    "ann": {"api_key": "ann-key"},
    "bob": {"api_key": "bob-key"},
    "ops": {"api_key": "ops-key", "roles": ["operators"]},
}


async def test_an_agent_reads_the_latest_earlier_tasks_of_its_context_oldest_first(serve, rpc):
    memory = rpc((await serve(Memory)).url_of("memory"))
    first = await memory.send("one")
    await memory.send("in another context")
    replies = [data(await memory.send(word, contextId=first["contextId"])) for word in ("two", "three", "four")]

    assert data(first)["said"] == []
    assert [reply["said"] for reply in replies] == [["one"], ["one", "two"], ["two", "three"]]
    assert replies[-1]["done"] == [1, 1]


async def test_a_shared_context_id_shows_nothing_of_another_caller_or_agent(serve, rpc):
    served = await serve(Memory, OtherMemory, settings=Settings(callers=CALLERS))
    context = str(uuid.uuid4())
    await rpc(served.url_of("other-memory"), "ann-key").send("to another agent", contextId=context)

    for expected in (lambda name: [], lambda name: [name]):
        for name in CALLERS:
            task = await rpc(served.url_of("memory"), f"{name}-key").send(name, contextId=context)
            assert data(task)["said"] == expected(name)


async def test_a_later_task_is_not_an_earlier_one(serve, rpc):
    served = await serve(Memory, start_worker=False)
    memory, context = rpc(served.url_of("memory")), str(uuid.uuid4())
    tasks = [await memory.send(word, contextId=context, wait=False) for word in ("one", "two")]
    async with served.worker():
        assert [data(await memory.until(task, "completed"))["said"] for task in tasks] == [[], ["one"]]
