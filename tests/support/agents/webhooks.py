from datetime import timedelta

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from a2a_temporal import agent, current_task


@agent(name="speller")
@workflow.defn
class Speller:
    @workflow.run
    async def run(self, word: str) -> None:
        task = current_task()
        task.progress("Spelling")
        for letter in word:
            task.add_artifact(letter, artifact_id="word", append=True)
            await workflow.sleep(0.01)


@agent(name="asker")
@workflow.defn
class Asker:
    @workflow.run
    async def run(self, text: str) -> str:
        task = current_task()
        task.progress("Thinking")
        answer = (await task.ask("Which colour?")).value
        if answer == "break":
            raise ApplicationError("It broke") from ApplicationError("db-7.internal refused")
        return answer


@agent(name="approval")
@workflow.defn
class Approval:
    @workflow.run
    async def run(self, text: str) -> str:
        answer = await current_task().ask(f"Pay {text}?", returns=bool, assignee="managers", escalate_to="finance")
        return f"paid: {answer.value}"


@agent(name="nagger")
@workflow.defn
class Nagger:
    @workflow.run
    async def run(self, text: str) -> str:
        task = current_task()
        await task.ask(text, assignee="managers", escalate_to="finance", remind_every=timedelta(seconds=1))
        await task.escalate("pay", attempts=3, cap=3, last_error="db-7.internal refused")
        return "done"


@agent(name="relay")
@workflow.defn
class Relay:
    """Continues as new after each answer, until it is told to stop."""

    @workflow.run
    async def run(self, text: str) -> str:
        if text == "stall":
            raise KeyError(text)
        answer = (await current_task().ask(f"After {text}?")).value
        if answer != "stop":
            workflow.continue_as_new(answer)
        return "stopped"


@agent(name="broken")
@workflow.defn
class Broken:
    @workflow.run
    async def run(self, text: str) -> str:
        raise KeyError(text)
