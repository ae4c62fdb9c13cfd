"""An agent that only asks: the owner if the request says "mine", else the role that it names, else the managers."""

from temporalio import workflow

from a2a_temporal import agent, current_task


@agent(name="desk", resume_by_context=True)
@workflow.defn
class Desk:
    @workflow.run
    async def run(self, request: str) -> str:
        role = request.removeprefix("for ") if request.startswith("for ") else "managers"
        answer = await current_task().ask("Go on?", assignee=None if request == "mine" else role)
        return answer.value
