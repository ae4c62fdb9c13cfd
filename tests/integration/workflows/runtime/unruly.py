"""Agents that use Temporal and asyncio in their less common ways."""

import asyncio
from datetime import timedelta
from decimal import Decimal

from temporalio import activity, workflow

from a2a_temporal import agent, current_task, task_publisher

TIMEOUT = {"start_to_close_timeout": timedelta(seconds=60)}


@activity.defn
async def publish_twice() -> None:
    for word in ("one", "two"):
        async with task_publisher() as publisher:
            publisher.add_artifact(word + "\ud83d")


@agent(name="unruly")
@workflow.defn(failure_exception_types=[TypeError])
class Unruly:
    """Runs the method that its text names."""

    def __init__(self):
        self.turns = 0
        self.heard = None

    @workflow.run
    async def run(self, name: str) -> object:
        return await getattr(self, f"_{name}")()

    @workflow.signal
    def go(self) -> None:
        self.turns += 1

    @workflow.signal
    async def enquire(self) -> None:
        self.heard = (await current_task().ask("From a handler?")).value

    @workflow.signal
    def renew(self) -> None:
        self.turns += 1
        workflow.continue_as_new("ask")

    @workflow.update
    def renew_wrongly(self) -> None:
        workflow.continue_as_new("ask")

    async def _wait(self):
        await workflow.wait_condition(lambda: self.turns)
        self.turns -= 1

    async def _ask(self):
        return (await current_task().ask("Well?")).value

    async def _receive(self):
        current_task().progress("listening")
        return str(len((await current_task().receive()).parts))

    async def _count(self):
        return (await current_task().ask("How many?", returns=int)).value

    async def _listen(self):
        await workflow.wait_condition(lambda: self.heard)
        return self.heard

    async def _pay(self, step="first"):
        with current_task().uncancelable(step):
            current_task().progress("paying")
            await self._wait()

    async def _pay_twice(self):
        await self._pay()
        await self._pay("second")

    async def _pay_and_continue(self):
        await self._pay()
        workflow.continue_as_new("ask")

    async def _pay_slowly(self):
        with current_task().uncancelable():
            current_task().progress("paying")
            await workflow.wait_condition(lambda: False)

    async def _ask_late(self):
        await self._wait()
        await current_task().ask("Too late?")

    async def _group(self):
        async with asyncio.TaskGroup() as group:
            group.create_task(workflow.execute_activity("unserved", task_queue="nobody", **TIMEOUT))
            group.create_task(self._ask())

    async def _impatient(self):
        try:
            async with asyncio.timeout(0.01):
                await current_task().ask("Quick?")
        except TimeoutError:
            return await self._ask()

    async def _unconvertible(self):
        current_task().add_artifact("kept")
        return {"amount": Decimal("1.5")}

    async def _half_a_character(self):
        current_task().add_artifact({"cut": "\ud83d"})
        return "done \ud83d"

    async def _publish_twice(self):
        await workflow.execute_activity(publish_twice, **TIMEOUT)
