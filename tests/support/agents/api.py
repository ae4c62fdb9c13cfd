import asyncio
import contextlib

from temporalio import workflow

from a2a_temporal import agent, current_task


@agent(name="holder")
@workflow.defn
class Holder:
    """Holds a resource until it is told how to go on."""

    @workflow.run
    async def run(self, resource: str) -> str:
        task = current_task()
        async with task.lock(resource), task.lock(resource):
            answer = await task.ask("Holding.")
            if answer.value == "bug":
                raise KeyError("bug")
        await task.ask("Released.")
        return "done"


@agent(name="impatient")
@workflow.defn
class Impatient:
    """Gives up on a lock at several moments, some before it is even in the line."""

    @workflow.run
    async def run(self, resource: str) -> str:
        task = current_task()
        for seconds in (0.001, 0.05, 0.5):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds), task.lock(resource):
                    return "held"
        await task.ask("Gave up.")
        return "done"


@agent(name="crowd")
@workflow.defn
class Crowd:
    """Has several coroutines want one resource, and gives the most that held it at once."""

    @workflow.run
    async def run(self, resource: str) -> str:
        inside, counts = set(), []

        async def one(n):
            async with current_task().lock(resource):
                inside.add(n)
                await workflow.sleep(0.01)
                counts.append(len(inside))
                inside.remove(n)

        await asyncio.gather(*map(one, range(4)))
        return f"{max(counts)} of {len(counts)}"


@agent(name="memory")
@workflow.defn
class Memory:
    """Says what was said and answered before."""

    @workflow.run
    async def run(self, text: str) -> dict:
        earlier = await current_task().earlier_tasks(limit=2)
        return {
            "said": [each.history[0].parts[0].text for each in earlier],
            "done": [len(t.artifacts) for t in earlier],
        }


@agent(name="other-memory")
@workflow.defn
class OtherMemory:
    @workflow.run
    async def run(self, text: str) -> str:
        return text


@workflow.defn(name="Deployed")
class Deployed:
    @workflow.run
    async def run(self, text: str) -> str:
        async with current_task().lock(text):
            return (await current_task().ask("Go on?")).value


@workflow.defn(name="Deployed")
class Reworded:
    @workflow.run
    async def run(self, text: str) -> str:
        async with current_task().lock(text):
            return (await current_task().ask("Go on?")).value.upper()


@workflow.defn(name="Deployed")
class Reordered:
    @workflow.run
    async def run(self, text: str) -> str:
        await workflow.sleep(1)
        return text


agent(name="deployed")(Deployed)
