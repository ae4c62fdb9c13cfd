"""The agent whose questions fill the inbox."""

from temporalio import workflow

from a2a_temporal import agent, current_task


@agent(name="review")
@workflow.defn
class Review:
    @workflow.run
    async def run(self, role: str) -> str:
        return (await current_task().ask("Pay it?", assignee=role)).value
