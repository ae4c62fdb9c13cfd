"""A TARGET with every kind of thing that one can hold."""

import asyncio
import dataclasses
import hashlib
import time
from datetime import timedelta
from pathlib import Path

from a2a.types import Message
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadCodec

from a2a_temporal import Rejected, agent, current_task

MINUTE = timedelta(minutes=1)


@activity.defn
def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@activity.defn
def work_until_released(folder: str) -> None:
    with open(Path(folder, "begun"), "a") as log:
        log.write("begun\n")
    while not Path(folder, "released").exists():
        time.sleep(0.05)


class Stamps:
    def __init__(self, stamp):
        self._stamp = stamp

    @activity.defn
    async def stamp(self, text: str) -> str:
        await asyncio.sleep(0)
        return f"{self._stamp} {text}"


stamps = Stamps("seen")


@workflow.defn
class Stamping:
    @workflow.run
    async def run(self, text: str) -> str:
        return await workflow.execute_activity_method(Stamps.stamp, text, start_to_close_timeout=MINUTE)


@agent(name="intake")
@workflow.defn
class Intake:
    @workflow.run
    async def run(self, message: Message) -> str:
        found = await workflow.execute_activity(digest, message.parts[0].raw, start_to_close_timeout=MINUTE)
        answer = await current_task().ask("File it as?")
        return await workflow.execute_child_workflow(Stamping.run, f"{answer.value} {found}")


@agent(name="slow")
@workflow.defn
class Slow:
    @workflow.run
    async def run(self, folder: str) -> str:
        await workflow.execute_activity(work_until_released, folder, start_to_close_timeout=2 * MINUTE)
        return "done"


@agent(name="strict")
@workflow.defn
class Strict:
    @workflow.run
    async def run(self, text: str) -> None:
        raise Rejected(f"Not {text}.")


class Reversing(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(metadata={"encoding": b"reversed"}, data=each.SerializeToString()[::-1]) for each in payloads]

    async def decode(self, payloads):
        return [
            Payload.FromString(each.data[::-1]) if each.metadata["encoding"] == b"reversed" else each
            for each in payloads
        ]


async def converter():
    return dataclasses.replace(DataConverter.default, payload_codec=Reversing())
