"""Two deployments with the same agents share a namespace."""

import dataclasses
import uuid

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadCodec

from a2a_temporal import Settings
from tests.contract.agents import Survey
from tests.support.agents.api import Memory
from tests.support.bindings import BINDINGS, Grpc, JsonRpc, Rest, refused
from tests.support.rpc import eventually, message, said, state, text

HOOK = {"url": "https://hooks.example/a2a"}


class OwnKey(PayloadCodec):
    def __init__(self, key):
        self.key = key

    async def encode(self, payloads):
        return [Payload(metadata={"encoding": self.key}, data=each.SerializeToString()) for each in payloads]

    async def decode(self, payloads):
        if any(each.metadata["encoding"] != self.key for each in payloads):
            raise KeyError("There is no such key.")
        return [Payload.FromString(each.data) for each in payloads]


def converter(key):
    return dataclasses.replace(DataConverter.default, payload_codec=OwnKey(key) if key else None)


async def listed(client, **filters):
    page = await client.call("ListTasks", **filters)
    return [task["id"] for task in page["tasks"]], page["totalSize"]


@pytest.mark.parametrize("keys", [(None, None), (b"prod", b"staging")])
async def test_another_queues_task_is_not_found_by_any_road(serve, rpc, stack, keys):
    prod = rpc((await serve(Survey, data_converter=converter(keys[0]))).url)
    settings = Settings(grpc={"port": 0}, push={"allow_hosts": ["hooks.example"]})
    queue = f"{uuid.uuid4()} dépenses" + ("'s \\" if keys[0] else "")
    served = await serve(Survey, data_converter=converter(keys[1]), settings=settings, task_queue=queue)
    staging = rpc(served.url)
    theirs, ours = await prod.send("hat"), await staging.send("sock")

    async def both_listed():
        return all([(await listed(each, status="TASK_STATE_INPUT_REQUIRED"))[0] for each in (prod, staging)])

    await eventually(both_listed)
    assert await listed(staging) == ([ours["id"]], 1)
    assert await listed(staging, contextId=theirs["contextId"]) == ([], 0)

    card = (await staging.http.get(f"{served.url}/.well-known/agent-card.json")).json()
    grpc = next(each for each in card["supportedInterfaces"] if each["protocolBinding"] == "GRPC")
    clients = [JsonRpc(served.url), Rest(served.url), Grpc(grpc["url"], grpc["tenant"])]
    assert len(clients) == len(BINDINGS)
    task_id = theirs["id"]
    for client in clients:
        stack.push_async_callback(client.aclose)
        for request in (
            client.get(theirs),
            client.answer(theirs, "red"),
            client.call("CancelTask", id=task_id),
            client.call("CreateTaskPushNotificationConfig", taskId=task_id, **HOOK),
            client.call("ListTaskPushNotificationConfigs", taskId=task_id),
            client.subscribe(theirs).__aenter__(),
        ):
            assert (await refused(request)).reason == "TASK_NOT_FOUND"
    for method, params in (("CancelTask", {"force": True}), ("EscalateTask", {})):
        assert (await refused(clients[0].call(method, id=task_id, **params))).reason == "TASK_NOT_FOUND"
    for path in ("console/tasks/{}", "records/tasks/{}/journal", "records/tasks/{}/lineage"):
        statuses = [
            (await staging.http.get(f"{served.url}/{path.format(task['id'])}")).status_code for task in (theirs, ours)
        ]
        assert statuses == [404, 200], path
    for path in ("console/", "console/tasks"):
        page = (await staging.http.get(f"{served.url}/{path}")).text
        assert (task_id in page, ours["id"] in page) == (False, True)
    assert await prod.get(theirs) == theirs


@pytest.mark.parametrize("keys", [(None, None), (b"prod", b"staging")])
async def test_the_same_message_is_one_task_on_each_queue(serve, rpc, keys):
    prod, staging = [rpc((await serve(Survey, data_converter=converter(key))).url) for key in keys]
    sent, alias = message("hat"), str(uuid.uuid4())
    tasks = [(await each.call("SendMessage", message=sent))["task"] for each in (prod, staging, prod, staging)]
    assert tasks[0]["id"] != tasks[1]["id"]
    assert tasks[:2] == tasks[2:]
    for client, task, colour in ((staging, tasks[1], "red"), (prod, tasks[0], "blue")):
        await client.answer(task, colour)
        assert text(await client.answer(task, "large")) == f"hat: {colour}, large"

    for words in (("hat", "cap"), ("red", "blue"), ("large", "small")):
        for client, word in zip((prod, staging), words, strict=True):
            await client.call("tasks/send", id=alias, message=message(word))
    ended = [text(await client.get({"id": alias})) for client in (prod, staging)]
    assert ended == ["hat: red, large", "cap: blue, small"]


async def test_a_bridge_serves_the_tasks_of_the_queues_that_it_took_over_from(serve, rpc):
    old = await serve(Survey)
    sent = message("hat")
    task = (await rpc(old.url).call("SendMessage", message=sent))["task"]
    new = rpc((await serve(Survey, settings=Settings(former_task_queues=[old.task_queue]))).url)
    assert (await new.call("SendMessage", message=sent))["task"] == task
    assert said(await new.answer(task, "red")) == "Which size?"

    async def is_listed():
        return await listed(new) == ([task["id"]], 1)

    await eventually(is_listed)


async def test_an_agent_remembers_only_the_context_of_its_own_and_former_queues(serve, rpc):
    old = await serve(Memory)
    first = await rpc(old.url).send("secret")
    context = first["contextId"]
    await rpc(old.url).send("more", contextId=context)
    other = await rpc((await serve(Memory)).url).send("hello", contextId=context)
    assert (state(other), "secret" in str(other), "more" in str(other)) == ("completed", False, False)
    heir = await serve(Memory, settings=Settings(former_task_queues=[old.task_queue]))
    remembered = str(await rpc(heir.url).send("hello", contextId=context))
    assert ("secret" in remembered, "more" in remembered) == (True, True)
