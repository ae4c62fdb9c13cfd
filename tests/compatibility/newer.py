"""One agent as a newer version might run it, and as this one does."""

from temporalio import workflow

from a2a_temporal import agent, current_task
from a2a_temporal.journal import entries
from a2a_temporal.workflows.runtime.run import current_run


class Coloured(entries.Working):
    colour: str


async def approve():
    answer = await current_task().ask("Pay?", returns=bool)
    return "paid" if answer.value else "declined"


@agent(name="payments")
@workflow.defn(name="Payments")
class Newer:
    @workflow.run
    async def run(self, kind: str) -> str:
        runtime = current_run().task
        runtime.record(entries.Unknown(kind="invented", key="invented-key", secret="for operators"))
        runtime.record(Coloured(colour="blue"))
        if kind == "purpose":
            prompt = {"messageId": "p", "role": "ROLE_AGENT", "parts": [{"text": "Pay?"}]}
            runtime.record(entries.Asked(question=Voted(id="q1", prompt=prompt)))
            await workflow.wait_condition(lambda: False)
        return await approve()


class Voted(entries.Question):
    purpose: str = "vote"


@agent(name="payments")
@workflow.defn(name="Payments")
class Present:
    @workflow.run
    async def run(self, kind: str) -> str:
        return await approve()


@agent(name="twice")
@workflow.defn
class Twice:
    @workflow.run
    async def run(self, kind: str) -> str:
        await current_task().ask("Pay?", returns=bool)
        answer = await current_task().ask("Sure?", returns=bool)
        return "paid" if answer.value else "declined"
