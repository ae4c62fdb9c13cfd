import asyncio

from temporalio import workflow

from a2a_temporal import RemoteAgent, agent


@agent(name="caller")
@workflow.defn
class Caller:
    """Hands its text to the remote `oracle`."""

    @workflow.run
    async def run(self, text: str) -> str:
        return await RemoteAgent("oracle").call(text)


@agent(name="pair")
@workflow.defn
class Pair:
    @workflow.run
    async def run(self, text: str) -> str:
        return "".join(await asyncio.gather(*(RemoteAgent("oracle").call(text + each) for each in "12")))


@agent(name="chooser")
@workflow.defn
class Chooser:
    """Calls whoever has the skill that its text names."""

    @workflow.run
    async def run(self, skill: str) -> str:
        return await RemoteAgent(skill=skill).call("Well?")
