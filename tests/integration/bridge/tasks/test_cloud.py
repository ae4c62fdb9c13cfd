"""Behind a proxy that treats calls as Temporal Cloud's does."""

import asyncio
import dataclasses
import uuid

import grpc
import pytest
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec

from a2a_temporal import Settings, testing
from a2a_temporal.history import attributes
from tests.contract.agents import Echo, Survey
from tests.support.frontend import frontend_of
from tests.support.rpc import PATIENCE, eventually, refusal, said, state, text


@pytest.fixture
async def frontend(temporal, stack):
    await attributes.register(await Client.connect(temporal))
    return await stack.enter_async_context(frontend_of(temporal))


@pytest.fixture
async def survey(frontend, serve, stack, rpc):
    """A bridge that reaches Temporal through the proxy, and a worker that does not."""
    queue = (await serve(Survey)).task_queue
    settings = Settings(max_queued_wait=PATIENCE, max_cancel_wait=PATIENCE)
    bridge = testing.serve(frontend.address, Survey, task_queue=queue, start_worker=False, settings=settings)
    return rpc((await stack.enter_async_context(bridge)).url)


async def test_a_slow_call_completes_where_the_health_check_is_refused(frontend, survey):
    frontend.refused = ["Health", "OperatorService", "DescribeNamespace"]
    release = frontend.held["SignalWithStartWorkflowExecution"] = asyncio.Event()
    sending = asyncio.create_task(survey.send("hat"))
    # A second probe shows that the first one was taken for an answer.
    await eventually(lambda: frontend.calls["DescribeNamespace"] > 1 or sending.done())
    release.set()
    assert said(await sending) == "Which colour?"
    assert (await survey.http.get(f"{survey.url}/readyz")).status_code == 200


@pytest.mark.parametrize(("status", "arrives"), [("CANCELLED", False), ("CANCELLED", True), ("UNAVAILABLE", True)])
async def test_every_call_that_is_broken_off_is_repeated_unseen_and_counts_once(
    frontend, survey, temporal, status, arrives
):
    broken = set()

    def every_first_try(method, request):
        call = (method, bytes(sorted(request)))  # The SDK writes a map's entries in any order.
        broken.symmetric_difference_update({call})
        return grpc.StatusCode[status] if call in broken else None

    frontend.fault, frontend.loses_replies = every_first_try, arrives
    context = str(uuid.uuid4())
    task, doomed = [await survey.send(topic, contextId=context) for topic in ("hat", "sock")]
    assert said(await survey.answer(task, "red")) == "Which size?"
    await survey.call("EscalateTask", id=task["id"])
    assert text(await survey.answer(task, "large")) == "hat: red, large"
    assert state(await survey.cancel(doomed)) == state(await survey.get(doomed)) == "canceled"
    await survey.call("ListTasks", contextId=context)
    assert (await survey.http.get(f"{survey.url}/readyz")).status_code == 200

    history = await (await Client.connect(temporal)).get_workflow_handle(task["id"]).fetch_history()
    names = [event.workflow_execution_signaled_event_attributes.signal_name for event in history.events]
    assert list(filter(None, names)) == ["a2a.input", "a2a.input", "a2a.escalate", "a2a.input"]


class Swelling(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(metadata={"encoding": b"swollen"}, data=each.SerializeToString() * 30) for each in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(each.data[: len(each.data) // 30]) for each in payloads]


async def test_what_a_codec_makes_too_large_is_refused_as_that_and_not_as_an_outage(serve, rpc):
    converter = dataclasses.replace(DataConverter.default, payload_codec=Swelling())
    echo = rpc((await serve(Echo, data_converter=converter, start_worker=False)).url)
    for characters in (69_950, 200_000):
        assert "too large for Temporal" in (await refusal(echo.send("x" * characters))).message
