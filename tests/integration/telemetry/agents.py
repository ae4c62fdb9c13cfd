from temporalio import workflow
from temporalio.exceptions import ApplicationError

from a2a_temporal import agent, current_task


@agent(name="metered")
@workflow.defn
class Metered:
    @workflow.run
    async def run(self, text: str) -> str:
        task = current_task()
        task.progress(text)
        answer = (await task.ask(text, assignee="managers", escalate_to="finance")).value
        if answer.startswith("fail"):
            raise ApplicationError(answer)
        if answer.startswith("decide"):
            await task.escalate(text, last_error=answer)
        return answer
