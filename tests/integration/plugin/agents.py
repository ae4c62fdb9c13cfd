import asyncio
from collections.abc import Sequence
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.common import RawValue

from a2a_temporal import agent, current_task

TIMEOUT = {"start_to_close_timeout": timedelta(seconds=60)}


@activity.defn
async def shout(text: str) -> str:
    return text.upper()


@agent(name="legacy")
@workflow.defn
class Legacy:
    """A workflow from before the plugin: concurrent steps, a signal, a timer, a cancel that it handles."""

    def __init__(self):
        self.words = []

    @workflow.run
    async def run(self, text: str) -> str:
        steps = workflow.execute_activity(shout, text, **TIMEOUT), workflow.execute_local_activity(shout, "", **TIMEOUT)
        loud, *_ = await asyncio.gather(*steps, workflow.sleep(0.001))
        try:
            await workflow.wait_condition(lambda: len(self.words) == 2)
        except asyncio.CancelledError:
            await workflow.execute_activity(shout, "undo", **TIMEOUT)
            raise
        return " ".join([loud, *self.words])

    @workflow.signal
    async def add(self, word: str) -> None:
        self.words.append(await workflow.execute_activity(shout, word, **TIMEOUT))

    @workflow.query
    def count(self) -> int:
        return len(self.words)


@agent(name="own-ways")
@workflow.defn
class OwnWays:
    """Has a dynamic signal handler, an update and local activities of its own."""

    def __init__(self):
        self.heard = []

    @workflow.run
    async def run(self, text: str) -> str:
        task = current_task()

        async def step(word):
            task.add_artifact(await workflow.execute_local_activity(shout, word, **TIMEOUT) + " ", append=True)

        await step(text)
        await asyncio.gather(step("x"), step("x"))
        answer = await task.ask(f"{task.caller}?")
        return await workflow.execute_activity(shout, " ".join([answer.value, *self.heard]), **TIMEOUT)

    @workflow.signal(dynamic=True)
    def anything(self, name: str, arguments: Sequence[RawValue]) -> None:
        self.heard.append(name)

    @workflow.update
    def note(self, word: str) -> int:
        self.heard.append(word)
        return len(self.heard)


@agent(name="relay")
@workflow.defn
class Relay:
    @workflow.run
    async def run(self, text: str) -> str:
        task = current_task()
        if not workflow.info().continued_run_id:
            task.add_artifact(f"confidential {text} ")
            workflow.continue_as_new(text)
        return (await task.ask("confidential question")).value
