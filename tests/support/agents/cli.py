from datetime import timedelta
from typing import Literal

from a2a import types as sdk
from pydantic import BaseModel
from temporalio import workflow
from temporalio.exceptions import ApplicationError

from a2a_temporal import Rejected, agent, current_task


@agent(name="parrot")
@workflow.defn
class Parrot:
    @workflow.run
    async def run(self, text: str) -> str:
        return text


@agent(name="greeter")
@workflow.defn
class Greeter:
    @workflow.run
    async def run(self, text: str) -> sdk.Message:
        return sdk.Message(parts=[sdk.Part(text=f"Hello, {text}")])


class Parcel(BaseModel):
    weight: int
    city: str
    speed: Literal["slow", "fast"] = "slow"
    label: str | None = None


@agent(name="shipping")
@workflow.defn
class Shipping:
    @workflow.run
    async def run(self, parcel: Parcel) -> Parcel:
        return parcel


@agent(name="files")
@workflow.defn
class Files:
    @workflow.run
    async def run(self, message: sdk.Message) -> None:
        current_task().add_artifact([part for part in message.parts if part.HasField("raw")])


@agent(name="script")
@workflow.defn
class Script:
    """Does what its first word says."""

    def __init__(self):
        self.released = False

    @workflow.signal
    def release(self) -> None:
        self.released = True

    @workflow.run
    async def run(self, text: str) -> str | None:
        task = current_task()
        word, _, rest = text.partition(" ")
        match word:
            case "fail":
                raise ApplicationError(rest)
            case "reject":
                raise Rejected(rest)
            case "stall":
                raise KeyError(rest)
            case "ask":
                task.progress(rest, step=rest)
                task.add_artifact(rest, name=rest)
                return (await task.ask(rest)).value
            case "survey":
                colour = await task.ask("Which colour?")
                count = await task.ask("How many?", returns=int)
                return f"{count.value} {colour.value}"
            case "form":
                return repr((await task.ask("Where to?", returns=Parcel)).value)
            case "approve":
                answer = await task.ask("Pay it?", returns=bool, assignee="managers", escalate_to="finance")
                return f"{answer.value} by {answer.by}"
            case "decide":
                decision = await task.escalate("charge", attempts=3, cap=3, last_error="db-7 is down", returns=int)
                return f"{decision.action} {decision.result}"
            case "signin":
                await task.require_auth("Sign in at the bank.")
                return "signed in"
            case "listen":
                return (await task.receive()).parts[0].text
            case "count":
                for number in range(6):
                    if number == 3:
                        await workflow.wait_condition(lambda: self.released)
                    task.progress(f"at {number}", percent=number * 20, remaining=timedelta(seconds=1))
                    task.add_artifact(f"{number},", artifact_id="count", append=number > 0)
        return None
