import asyncio
import json

import pytest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from a2a_temporal.settings import Settings
from tests.support.agents.existing import Act, Echo, look_up
from tests.support.fixtures.adopted import ORDER, child_of
from tests.support.rpc import EXTENSION, data, eventually, extension, refusal, said, state, text


@pytest.fixture
async def client(temporal):
    return await Client.connect(temporal)


@pytest.fixture
def their_worker(client, queue):
    options = {"workflows": [Act, Echo], "activities": [look_up], "workflow_runner": UnsandboxedWorkflowRunner()}
    return lambda: Worker(client, task_queue=queue, **options)


@pytest.fixture
def adopt(serve, rpc, stack, queue, their_worker):
    async def start(kind, *, worker=True, **options):
        if worker:
            await stack.enter_async_context(their_worker())
        served = await serve(settings=Settings(workflows={"theirs": {"type": kind, "task_queue": queue, **options}}))
        return rpc(served.url_of("theirs"))

    return start


async def test_input_is_the_data_or_else_the_text(adopt):
    echo = await adopt("Echo")
    assert data(await echo.send({"ref": 2**53 + 1, "note": None})) == {"got": [{"ref": 2**53 + 1, "note": None}]}
    assert data(await echo.send("42")) == {"got": ["42"]}
    assert (await refusal(echo.send([{"text": "see this"}, {"raw": "AA==", "mediaType": "image/png"}]))).code == -32005


@pytest.mark.parametrize(("arguments", "got"), [(["b", "a"], [2, 1]), ([], [])])
async def test_fields_may_be_passed_as_separate_arguments(adopt, arguments, got):
    echo = await adopt("Echo", arguments=arguments)
    assert data(await echo.send({"a": 1, "b": 2})) == {"got": got}
    if arguments:
        assert "'b'" in (await refusal(echo.send({"a": 1}))).message


async def test_a_schema_is_on_the_card_and_refuses_input_by_field(adopt):
    echo = await adopt("Echo", input_schema=json.dumps(ORDER))
    card = (await echo.http.get(f"{echo.url}/.well-known/agent-card.json")).json()
    assert {each["uri"]: each["params"] for each in card["capabilities"]["extensions"]}[EXTENSION][
        "inputSchema"
    ] == ORDER
    for content in ({"order": 7}, '\ufeff {"order": 7}\r\n', '```json\n{"order": 7}\n```'):
        assert data(await echo.send(content)) == {"got": [{"order": 7}]}
    for content, cause in [({"order": -1}, "order: it must fit minimum: 0"), ({}, "'order'"), ("hi", "with: order")]:
        error = await refusal(echo.send(content))
        assert error.code == -32602 and cause in error.message


async def test_each_kind_of_result_and_failure_reaches_the_caller(adopt):
    act = await adopt("Act")
    words = (
        "text",
        "again",
        "bytes",
        "none",
        "zero",
        "foreign",
        "cut",
        "cut text",
        "Rejected",
        "OutOfStock",
        "activity",
    )
    tasks = dict(zip(words, await asyncio.gather(*map(act.send, words)), strict=True))

    assert text(tasks["text"]) == text(tasks["again"]) == "fine"
    assert tasks["bytes"]["artifacts"][0]["parts"] == [{"raw": "AP8="}]
    assert (state(tasks["none"]), tasks["none"].get("artifacts")) == ("completed", None)
    assert (data(tasks["zero"]), data(tasks["foreign"])) == (0, {"id": 7})
    assert (data(tasks["cut"]), text(tasks["cut text"])) == ({"note": "ok \ufffd"}, "ok \ufffd")
    assert [(state(tasks[word]), said(tasks[word])) for word in words[-3:]] == [
        ("rejected", "None left."),
        ("failed", "None left."),
        ("failed", "The task failed (execution)."),
    ]


async def test_follow_ups_sent_before_any_worker_arrive_once_and_in_order(serve, rpc, queue, their_worker):
    settings = Settings(workflows={"act": {"type": "Act", "task_queue": queue, "signal": "note"}}, max_queued_wait=0.05)
    served = await serve(settings=settings, start_worker=False)
    act = rpc(served.url_of("act"))
    task = await act.send("wait", wait=False)
    assert (await refusal(act.answer(task, [{"raw": "AA==", "mediaType": "image/png"}], wait=False))).code == -32005
    for number, note in [(1, "a"), (2, {"b": 2}), (1, "a"), (3, "stop")]:
        await act.answer(task, note, messageId=f"note-{number}", wait=False)
    async with served.worker(), their_worker():
        assert data(await act.until(task, "completed")) == {"notes": ["a", {"b": 2}, "stop"]}


async def test_the_task_ends_as_its_workflow_does(adopt, client):
    act = await adopt("Act")
    tasks = [await act.send(word, wait=False) for word in ("wait", "finish", "wait", "wait", "wait")]
    children = [await child_of(client, task) for task in tasks]
    assert (await refusal(act.answer(tasks[0], "no signal is set"))).code == -32004

    await act.cancel(tasks[0])
    assert extension(await act.until(tasks[0], "canceled"))["receipt"]["sideEffects"] == ["workflow:Act"]
    assert (await children[0].describe()).status is WorkflowExecutionStatus.CANCELED

    assert (await refusal(act.cancel(tasks[1]))).code == -32002
    assert data(await act.get(tasks[1])) == {"notes": []}

    await children[2].cancel()
    await act.until(tasks[2], "canceled")

    await children[3].terminate()
    assert extension(await act.until(tasks[3], "failed"))["failure"]["kind"] == "terminated"

    await act.cancel(tasks[4], force=True)

    async def terminated():
        return (await children[4].describe()).status is WorkflowExecutionStatus.TERMINATED

    await eventually(terminated)


async def test_an_unknown_type_fails_the_task_and_a_bug_does_not(adopt, queue):
    typo, act = await adopt("Akt"), await adopt("Act", worker=False)
    stalled, unknown = await act.send("bug", wait=False), await typo.send("text")

    assert state(unknown) == "failed"
    assert said(unknown) == f"The worker on task queue '{queue}' does not know the workflow type 'Akt'."
    stalled = await act.until(stalled, lambda now: extension(now).get("progress") == {"step": "stalled"})
    assert "'Act'" in said(stalled) and "10.0.0.7" not in json.dumps(stalled)


async def test_a_task_says_which_queue_has_no_worker_and_goes_on_when_one_comes(adopt, queue, their_worker):
    act = await adopt("Act", worker=False)
    task = await act.until(await act.send("text", wait=False), said)
    assert (state(task), said(task)) == ("working", f"Waiting for a worker on task queue '{queue}'.")
    async with their_worker():
        assert text(await act.until(task, "completed")) == "fine"
