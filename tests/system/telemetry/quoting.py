"""An agent that puts its caller's text wherever an agent can."""

from datetime import timedelta

from temporalio import activity, workflow
from temporalio.exceptions import ApplicationError

from a2a_temporal import agent, current_task


@activity.defn
async def refuse(text: str) -> None:
    activity.logger.warning("Refusing %s", text)
    raise ApplicationError(text, non_retryable=True) from ValueError(text)


@agent(name="quoting")
@workflow.defn
class Quoting:
    @workflow.run
    async def run(self, text: str) -> None:
        if text.startswith("bug"):
            raise RuntimeError(text)
        task = current_task()
        task.progress(text, step=text)
        task.add_artifact(b"file", name=text, media_type=f"text/plain;{text}")
        await workflow.execute_activity(refuse, text, start_to_close_timeout=timedelta(seconds=60))
