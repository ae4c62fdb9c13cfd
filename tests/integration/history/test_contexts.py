"""A context's tasks are found by workflow id: while visibility lags, with no worker, and however long they wait."""

import asyncio
import dataclasses
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.client import Interceptor, OutboundInterceptor, WorkflowExecutionStatus
from temporalio.converter import DataConverter
from temporalio.plugin import SimplePlugin
from temporalio.worker import Replayer

from a2a_temporal import A2APlugin, Settings
from a2a_temporal.contracts import conversations, names
from a2a_temporal.contracts.conversations import Context, ContextMember
from a2a_temporal.history.cache import TaskCache
from a2a_temporal.history.contexts import ContextIndexes
from a2a_temporal.history.queues import TaskQueues
from a2a_temporal.journal.callers import ANONYMOUS
from a2a_temporal.testing import ScriptedRemote
from a2a_temporal.workflows.builtin import contexts
from tests.support.agents.contexts import Diary, DiaryWithNoIndex, Forgetful, Notebook, NotebookWithNoIndex
from tests.support.calls import LISTING, Calls
from tests.support.codecs import KeyedOnWorkflow, KeyRing
from tests.support.rpc import eventually, message, refusal, said, state, text


@pytest.fixture
def context():
    return f"chat-{uuid.uuid4().hex}"


class NeverCatchesUp(SimplePlugin):
    """Hides from a client's lists and counts whatever started after it connected. No wait outlasts this lag."""

    async def connect_service_client(self, config, next):
        service = await next(config)
        call, bound = service._rpc_call, f" AND StartTime < '{datetime.now(UTC).isoformat()}'"

        async def behind(rpc, req, **options):
            if rpc in LISTING:
                req.query += bound
            return await call(rpc=rpc, req=req, **options)

        service._rpc_call = behind
        return service


def far_behind():
    return [NeverCatchesUp("behind")]


def index_of(served, agent, context):
    index_id = Context(agent=agent, caller=ANONYMOUS, context_id=context).index_id(f"{served.task_queue}.a2a")
    return served.client.get_workflow_handle(index_id)


async def test_an_answer_by_context_reaches_its_task_at_once_on_any_bridge(lagging_temporal, serve, rpc, context):
    served = await serve(Diary)
    one, other = rpc(served.url), rpc((await serve(Diary, task_queue=served.task_queue, start_worker=False)).url)
    for named in ({}, {"contextId": context}) * 2:
        task = await one.send("Tea?", **named)
        answer = message("yes", contextId=task["contextId"])
        replies = await asyncio.gather(*(bridge.call("SendMessage", message=answer) for bridge in (one, other)))
        replies.append(await other.call("SendMessage", message=answer))
        assert [(each["task"]["id"], text(each["task"])) for each in replies] == [(task["id"], "yes")] * 3


async def test_earlier_tasks_has_those_just_before_even_if_they_never_called_it(lagging_temporal, serve, rpc, context):
    converter = dataclasses.replace(DataConverter.default, payload_codec=KeyedOnWorkflow())
    served = await serve(Notebook, data_converter=converter, plugins=far_behind())
    second = await serve(Notebook, data_converter=converter, plugins=far_behind(), task_queue=served.task_queue)
    one, other = rpc(served.url), rpc(second.url)
    await asyncio.gather(one.send("a", contextId=context), other.send("a", contextId=context))
    retried = message("b", contextId=context)
    await one.call("SendMessage", message=retried)
    await one.send("c", contextId=context)
    await other.call("SendMessage", message=retried)
    assert [text(await other.send(limit, contextId=context)) for limit in "19"] == ["c", "a a b c 1"]
    assert text(await other.send("9", contextId=(await one.send("first"))["contextId"])) == "first"


async def test_a_proxy_keeps_the_context_that_its_remote_has_just_made_up(lagging_temporal, serve, rpc, stack, context):
    async def rename(task):
        if not task.context_id.startswith("theirs-"):
            task.context_id = f"theirs-{task.text}"
        return task.context_id

    remote = await stack.enter_async_context(ScriptedRemote(rename))
    front = rpc((await serve(settings=Settings(proxies={"front": {"url": remote.url}}), plugins=far_behind())).url)
    for named in ({}, {"contextId": context}):
        first = await front.send("a", **named)
        assert text(await front.send("b", contextId=first["contextId"])) == "theirs-a"


class Writes(Interceptor):
    """Notes the workflows that a client starts or signals."""

    def __init__(self):
        self.made = []

    def intercept_client(self, next):
        made = self.made

        class Noting(OutboundInterceptor):
            def start_workflow(self, input):
                made.append(input.workflow)
                return super().start_workflow(input)

            def signal_workflow(self, input):
                made.append(input.signal)
                return super().signal_workflow(input)

        return Noting(next)


async def test_only_a_task_that_names_a_context_of_an_agent_that_reads_it_pays(lagging_temporal, serve, rpc, context):
    calls = Writes()
    served = await serve(Forgetful, Notebook, plugins=[SimplePlugin("calls", interceptors=[calls])])
    await rpc(served.url_of("forgetful")).send("warm")
    calls.made.clear()
    made = Calls(served.client)
    await rpc(served.url_of("forgetful")).send("a", contextId=context)
    first = await rpc(served.url_of("notebook")).send("9")
    assert calls.made == ["Forgetful", "Notebook"]
    assert made.count(*LISTING) == 0
    for _ in range(3):
        await rpc(served.url_of("notebook")).send("9", contextId=first["contextId"])
    assert (calls.made.count("a2a.context"), made.count("list_workflow_executions")) == (1, 0)


async def test_tasks_in_no_index_are_still_found_and_take_their_place_among_the_rest(serve, rpc, context):
    served = await serve(Diary, Notebook)
    before = await serve(DiaryWithNoIndex, NotebookWithNoIndex, task_queue=served.task_queue, start_worker=False)
    waiting = await rpc(before.url_of("diary")).send("Tea?")
    await eventually(lambda: count(served, waiting))
    assert (await rpc(served.url_of("diary")).send("yes", contextId=waiting["contextId"]))["id"] == waiting["id"]

    old, new = rpc(before.url_of("notebook")), rpc(served.url_of("notebook"))
    tasks = [await bridge.send(word, contextId=context) for bridge, word in [(old, "a"), (new, "b"), (old, "c")]]
    for task in tasks:
        await eventually(lambda task=task: count(served, task))
    assert [text(await bridge.send("9", contextId=context)) for bridge in (new, old)] == ["a b c", "a b c 9"]


async def count(served, task):
    return (await served.client.count_workflows(f"WorkflowId = '{task['id']}'")).count


async def test_the_index_stays_small_outlasts_a_waiting_task_closes_and_opens_again(serve, rpc, context, monkeypatch):
    monkeypatch.setattr(contexts, "_FIRST_PAUSE", timedelta(seconds=1))
    monkeypatch.setattr(contexts, "_LONGEST_PAUSE", timedelta(seconds=1))
    monkeypatch.setattr(contexts, "_JOINS_PER_RUN", 3)
    monkeypatch.setattr(conversations, "REACH", 2)
    served = await serve(Diary)
    diary, index = rpc(served.url), index_of(served, "diary", context)
    waiting = await diary.send("Tea?", contextId=context)
    # From a bridge that died long ago, before it had started its task.
    never_started = ContextMember(id=str(uuid.uuid4()), joined=datetime.now(UTC) - timedelta(days=1))
    await index.signal(names.CONTEXT_JOIN_SIGNAL, never_started.to_dict())
    named = Context(agent="diary", caller=ANONYMOUS, context_id=context)
    indexes = ContextIndexes(served.client, TaskQueues(served.client, served.task_queue))

    async def start(word):
        """An id of the client's own starts a task, where any other message would be an answer."""
        sent = {"role": "user", "parts": [{"type": "text", "text": word}]}
        await diary.call("tasks/send", id=uuid.uuid4().hex, sessionId=context, message=sent)

    await start("a")
    oldest_ended = (await indexes.members(named))[-1].id

    async def pushed_out():
        await start("d")
        return oldest_ended not in [member.id for member in await indexes.members(named)]

    await eventually(pushed_out)
    await start("e")
    assert (await index.describe()).status == WorkflowExecutionStatus.RUNNING
    assert (await diary.send("yes", contextId=context))["id"] == waiting["id"]
    assert len((await index.result())["tasks"]) == 2
    await Replayer(workflows=[], plugins=[A2APlugin()]).replay_workflow(await index.fetch_history())
    monkeypatch.undo()
    assert text(await diary.send("2", contextId=context)) == "d e"


async def test_tasks_join_with_no_worker_and_each_reads_only_what_it_returns(serve, rpc, context, monkeypatch):
    served = await serve(Notebook, start_worker=False)
    notebook = rpc(served.url)
    tasks = [await notebook.send(word, contextId=context, wait=False) for word in "abcde"]
    never_started = str(uuid.uuid4())
    await ContextIndexes(served.client, TaskQueues(served.client, served.task_queue)).join(
        Context(agent="notebook", caller=ANONYMOUS, context_id=context), never_started
    )
    last = await notebook.send("2", contextId=context, wait=False)
    read, reading = set(), TaskCache.read
    monkeypatch.setattr(TaskCache, "read", lambda cache, task_id: read.add(task_id) or reading(cache, task_id))
    async with served.worker():
        assert text(await notebook.until(last, "completed")) == "d e"
    assert read == {last["id"], never_started, tasks[-1]["id"], tasks[-2]["id"]}


class LostKeys(KeyRing):
    """Still writes, as a codec does whose old key is gone."""

    def with_context(self, context):
        return LostKeys(self.faults, context.workflow_id)

    async def encode(self, payloads):
        return list(payloads)


async def test_an_unreadable_task_or_index_spoils_no_other_task(serve, rpc, context):
    faults = {}
    converter = dataclasses.replace(DataConverter.default, payload_codec=LostKeys(faults))
    first = await serve(Diary, data_converter=converter)
    tasks = [await rpc(first.url).send(word, contextId=context) for word in "abc"]
    waiting = await rpc(first.url).send("Tea?")
    faults |= dict.fromkeys([tasks[1]["id"], waiting["id"]], KeyError("key-7"))
    diary = rpc((await serve(Diary, data_converter=converter, task_queue=first.task_queue, start_worker=False)).url)
    recalled = await diary.send("9", contextId=context)
    assert text(recalled).startswith("a The task cannot be read.") and text(recalled).endswith(" c")
    assert "key-7" not in text(recalled)
    assert "waits for an answer" in (await refusal(diary.send("yes", contextId=waiting["contextId"]))).message

    index = index_of(first, "diary", context)
    await index.terminate()
    faults.clear()
    faults[index.id] = KeyError("key-7")
    asked = await diary.send("Milk?", contextId=context)
    await eventually(lambda: count(first, asked))
    assert (state(asked), said(asked)) == ("input-required", "Milk?")
    assert (await diary.send("yes", contextId=context))["id"] == asked["id"]
