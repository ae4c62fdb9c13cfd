"""Plain Temporal workflows to compare with."""

from datetime import timedelta

from temporalio import workflow


@workflow.defn
class Nothing:
    @workflow.run
    async def run(self, text: str) -> str:
        return text


@workflow.defn
class OneCall:
    @workflow.run
    async def run(self, text: str) -> str:
        return str(await workflow.execute_activity("call", text, start_to_close_timeout=timedelta(seconds=60)))
