import asyncio
from dataclasses import dataclass
from datetime import timedelta

from a2a.types import Message, Part
from pydantic import BaseModel
from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError

from a2a_temporal import Rejected, agent, current_task, task_publisher

TIMEOUT = {"start_to_close_timeout": timedelta(seconds=60)}


class Script(BaseModel):
    steps: list[list]


@dataclass
class Order:
    item: str
    quantity: int = 1


@activity.defn
async def refuse() -> None:
    raise ApplicationError("password=hunter2 was refused by db-7", non_retryable=True)


@activity.defn
async def stream_tokens(count: int, failures: int) -> None:
    attempt = activity.info().attempt
    async with task_publisher() as publisher:
        publisher.add_artifact("draft", artifact_id=f"draft-{attempt}")
        for n in range(count):
            publisher.add_artifact(f"{attempt}.{n},", artifact_id="tokens", append=True)
            publisher.progress(f"token {n}")
            await asyncio.sleep(0)
        if attempt <= failures:
            raise RuntimeError("the model fell over")


ACTIVITIES = [refuse, stream_tokens]


@agent(name="scripted")
@workflow.defn
class Scripted:
    """Takes the steps that its input lists. `wait` waits for the signal `go`."""

    def __init__(self):
        self.turns = 0
        self.said = []

    @workflow.run
    async def run(self, script: Script) -> str | None:
        for position, (name, *arguments) in enumerate(script.steps):
            if name == "continue":
                workflow.continue_as_new(Script(steps=script.steps[position + 1 :]))
            await getattr(self, f"_{name}")(*arguments)
        return " ".join(self.said) or None

    @workflow.signal
    def go(self) -> None:
        self.turns += 1

    async def _wait(self):
        await workflow.wait_condition(lambda: self.turns)
        self.turns -= 1

    async def _chunk(self, text, options=None):
        current_task().add_artifact(text, **({"artifact_id": "out", "append": True} | (options or {})))

    async def _large(self, chunks, size):
        for n in range(chunks):
            await self._chunk(chr(ord("a") + n % 26) * size)

    async def _chatter(self):
        while True:
            await self._chunk("x")
            await workflow.sleep(0.001)

    async def _progress(self, text):
        current_task().progress(text, step="weigh", percent=40, remaining=timedelta(seconds=90))

    async def _ask(self, prompt):
        self.said.append((await current_task().ask(prompt)).value)

    async def _ask_together(self, *prompts):
        self.said += [answer.value for answer in await asyncio.gather(*map(current_task().ask, prompts))]

    async def _ask_aside(self, prompt):
        self.aside = asyncio.create_task(current_task().ask(prompt))
        await self._wait()

    async def _receive(self):
        self.said.append((await current_task().receive()).parts[0].text)

    async def _key(self, step):
        await self._chunk(current_task().idempotency_key(step) + " ")

    async def _guarded(self):
        with current_task().uncancelable():
            current_task().progress("paying")
            await self._wait()

    async def _stubborn(self):
        try:
            await self._wait()
        except asyncio.CancelledError:
            await self._guarded()

    async def _tidy(self):
        try:
            await self._wait()
        finally:
            current_task().progress("tidying")
            await self._wait()

    async def _reject(self, reason):
        raise Rejected(reason)

    async def _fail(self, reason):
        raise ApplicationError(reason)

    async def _fail_in_activity(self):
        await workflow.execute_activity(refuse, **TIMEOUT)

    async def _tokens(self, count, failures=0):
        retry = RetryPolicy(initial_interval=timedelta(milliseconds=10))
        await workflow.execute_activity(stream_tokens, args=[count, failures], retry_policy=retry, **TIMEOUT)


@agent(name="shop")
@workflow.defn
class Shop:
    @workflow.run
    async def run(self, order: Order) -> Order:
        return order


@agent(name="greeter")
@workflow.defn
class Greeter:
    @workflow.run
    async def run(self, message: Message) -> Message:
        size = sum(len(part.raw) for part in message.parts)
        return Message(parts=[Part(text=f"{len(message.parts)} parts, {size} bytes, from {current_task().caller}")])


@agent(name="fragile")
@workflow.defn(name="Fragile")
class Buggy:
    @workflow.run
    async def run(self, text: str) -> str:
        return {}["secret-key-name"]


@agent(name="fragile")
@workflow.defn(name="Fragile")
class Fixed:
    @workflow.run
    async def run(self, text: str) -> str:
        return text


@workflow.defn
class Payroll:
    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)
