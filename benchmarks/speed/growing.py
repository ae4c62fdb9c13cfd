"""The agents of the growth benchmark."""

import asyncio

from temporalio import workflow

from a2a_temporal import RemoteAgent, agent, current_task


@agent(name="fan")
@workflow.defn
class Fan:
    """Makes as many calls at once as it is told."""

    @workflow.run
    async def run(self, calls: str) -> str:
        results = await asyncio.gather(*(RemoteAgent("remote").call(f"job {n}") for n in range(int(calls))))
        return str(len(results))


@agent(name="recall")
@workflow.defn
class Recall:
    """Reads as many earlier tasks as it is told, and says how many there were."""

    @workflow.run
    async def run(self, limit: str) -> str:
        return str(len(await current_task().earlier_tasks(limit=int(limit)))) if int(limit) else "0"
