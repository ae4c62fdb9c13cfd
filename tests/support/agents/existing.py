"""A team's own workflows, which know nothing of A2A. Their worker has no plugin."""

import asyncio
from datetime import timedelta
from typing import Any

from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError


@activity.defn
async def look_up() -> None:
    raise ApplicationError("database at 10.0.0.7 is down", non_retryable=True)


@workflow.defn
class Echo:
    @workflow.run
    async def run(self, *values: Any) -> Any:
        return {"got": values}


@workflow.defn
class Act:
    def __init__(self) -> None:
        self.notes: list[Any] = []

    @workflow.signal
    def note(self, note: Any) -> None:
        self.notes.append(note)

    @workflow.run
    async def run(self, word: str) -> Any:
        foreign = {"encoding": b"json/protobuf", "messageType": b"acme.Unknown"}
        results = {"text": "fine", "bytes": b"\x00\xff", "none": None, "zero": 0}
        results["foreign"] = RawValue(Payload(metadata=foreign, data=b'{"id": 7}'))
        # JavaScript writes this for a string that was cut inside an emoji.
        results["cut"] = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=rb'{"note": "ok \ud83d"}'))
        results["cut text"] = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=rb'"ok \ud83d"'))
        if word in results:
            return results[word]
        if word in ("Rejected", "OutOfStock"):
            raise ApplicationError("None left.", type=word)
        if word == "activity":
            await workflow.execute_activity(look_up, start_to_close_timeout=timedelta(seconds=30))
        if word == "again":
            workflow.continue_as_new("text")
        if word == "bug":
            raise KeyError("10.0.0.7")
        try:
            await workflow.wait_condition(lambda: "stop" in self.notes)
        except asyncio.CancelledError:
            if word != "finish":
                raise
        return {"notes": self.notes}
