"""The echo agent. The sandbox imports a workflow's module for every run, so this one holds nothing else."""

from temporalio import workflow

from a2a_temporal import agent


@agent(name="echo")
@workflow.defn
class Echo:
    @workflow.run
    async def run(self, text: str) -> str:
        return text
