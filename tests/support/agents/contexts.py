"""Agents that look at their context, and one beside them that does not."""

from a2a.helpers import get_message_text
from temporalio import workflow

from a2a_temporal import agent, current_task


async def recalled(limit):
    earlier = await current_task().earlier_tasks(limit=limit)
    return " ".join(get_message_text(each.history[0] if each.history else each.status.message) for each in earlier)


@agent(name="diary", resume_by_context=True)
@workflow.defn
class Diary:
    """Asks what ends in a question mark. For a number, tells what that many earlier tasks were sent."""

    @workflow.run
    async def run(self, text: str) -> str:
        if text.endswith("?"):
            return (await current_task().ask(text)).value
        return await recalled(int(text)) if text.isdigit() else text


@agent(name="forgetful")
@workflow.defn
class Forgetful:
    @workflow.run
    async def run(self, text: str) -> str:
        return current_task().context_id


@agent(name="notebook")
@workflow.defn
class Notebook:
    """Reads its earlier tasks only for a number, and through a function."""

    @workflow.run
    async def run(self, text: str) -> str:
        return await recalled(int(text)) if text.isdigit() else text


@agent(name="notebook", reads_context=False)
@workflow.defn(name="Notebook")
class NotebookWithNoIndex(Notebook):
    @workflow.run
    async def run(self, text: str) -> str:
        return await super().run(text)


@agent(name="diary", reads_context=False)
@workflow.defn(name="Diary")
class DiaryWithNoIndex(Diary):
    """Its tasks start as those of the first release did."""

    @workflow.run
    async def run(self, text: str) -> str:
        return await super().run(text)
