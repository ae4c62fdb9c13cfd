from temporalio import workflow

from a2a_temporal import RemoteAgent, agent


@agent(name="forwarder")
@workflow.defn
class Forwarder:
    @workflow.run
    async def run(self, text: str) -> str:
        return await RemoteAgent("echo").call(text)
