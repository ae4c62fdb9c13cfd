"""An agent of which a test makes two releases. Neither can replay the other's tasks."""

from temporalio import workflow

from a2a_temporal import RemoteAgent, agent, current_task

RELEASE = 1


@agent(name="released")
@workflow.defn(sandboxed=False)
class Released:
    @workflow.run
    async def run(self, resource: str) -> str:
        task = current_task()
        if RELEASE == 2:
            await workflow.sleep(0.01)
        if resource != "quick":
            async with task.lock(resource):
                await task.ask("Go on?")
        return f"code {RELEASE}, {await RemoteAgent('checker').call('check')}"
