import asyncio
import dataclasses
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RetryPolicy
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.exceptions import ActivityError

from a2a_temporal import agent, task_publisher

with workflow.unsafe.imports_passed_through():
    from tests.support.rpc import state, text

OPTIONS = {
    "start_to_close_timeout": timedelta(seconds=60),
    "retry_policy": RetryPolicy(initial_interval=timedelta(milliseconds=10), maximum_attempts=2),
}


@activity.defn
async def publish(how: str) -> None:
    if activity.info().attempt > 1:
        return  # As when the second attempt finds its answer in a cache.
    async with task_publisher() as publisher:
        publisher.add_artifact({"value": object(), "size": "swell"}.get(how, "half"))
        publisher.progress("Writing", percent=101 if how == "percent" else 50)
    if how == "late":
        publisher.progress("Too late")
    raise RuntimeError("The model fell over.")


@agent(name="writer")
@workflow.defn
class Writer:
    @workflow.run
    async def run(self, how: str) -> str:
        execute = workflow.execute_local_activity if how == "local" else workflow.execute_activity
        try:
            await execute(publish, how, **OPTIONS)
        except ActivityError as error:
            return f"|{error.cause}"
        except Exception as error:  # A local activity's failure comes unwrapped.
            return f"|{error}"
        return "|retried"


class Swelling(PayloadCodec):
    """Makes one signal larger than Temporal takes."""

    async def encode(self, payloads):
        return [Payload(data=bytes(2_200_000)) if b'swell"}]' in each.data else each for each in payloads]

    async def decode(self, payloads):
        return list(payloads)


async def test_an_error_that_no_retry_can_cure_ends_the_activity_and_names_its_cause(serve, rpc):
    converter = dataclasses.replace(DataConverter.default, payload_codec=Swelling())
    writer = rpc((await serve(Writer, activities=[publish], data_converter=converter)).url)
    causes = {
        "local": "RuntimeError: task_publisher() needs a regular",
        "late": "RuntimeError: Publish inside the block",
        "percent": "ValueError: percent must be from 0 to 100",
        "value": "ValueError: Unable to serialize",
        "size": "A2ALimit: Temporal refused what the activity published",
    }
    told = {how: text(await writer.send(how)).partition("|")[2][: len(cause)] for how, cause in causes.items()}
    assert told == causes


async def test_a_retry_that_never_opens_a_publisher_still_removes_the_failed_attempts_chunks(serve, rpc):
    task = await rpc((await serve(Writer, activities=[publish])).url).send("fall over")
    assert (state(task), text(task)) == ("completed", "|retried")


@activity.defn
async def stream() -> None:
    async with task_publisher() as publisher:
        for count, total in ((1, 1), (100, 101), (5, None)):
            for _ in range(count):
                publisher.add_artifact("中", artifact_id="answer", append=True)
            while total and await streamed() < total:
                await asyncio.sleep(0.05)
        publisher.add_artifact("中" * 300_000, artifact_id="answer", append=True)


async def streamed() -> int:
    handle = activity.client().get_workflow_handle(activity.info().workflow_id)
    return len(text(await handle.query("a2a.task")))


@agent(name="streamer")
@workflow.defn
class Streamer:
    @workflow.run
    async def run(self, _: str) -> None:
        await workflow.execute_activity(stream, **OPTIONS)


async def test_the_first_chunk_a_full_batch_and_the_end_of_a_stream_wait_for_no_pause(serve, rpc, monkeypatch):
    monkeypatch.setattr("a2a_temporal.activities.publisher.stream_pause", lambda age: 3_600)
    served = await serve(Streamer, activities=[stream])
    task = await rpc(served.url).send("go")
    assert (state(task), text(task) == "中" * 300_106) == ("completed", True)
    events = (await served.client.get_workflow_handle(task["id"]).fetch_history()).events
    assert [event.workflow_execution_signaled_event_attributes.signal_name for event in events].count(
        "a2a.publish"
    ) == 3
