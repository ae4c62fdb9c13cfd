import asyncio
import base64
from typing import Any

from a2a.types import Part
from pydantic import BaseModel
from temporalio import workflow
from temporalio.exceptions import ApplicationError

from a2a_temporal import Rejected, RemoteAgent, agent, current_task


class Plan(BaseModel):
    steps: list[list[Any]]


@agent(name="clerk")
@workflow.defn
class Clerk:
    """Does the steps that it is given, in order."""

    @workflow.run
    async def run(self, plan: Plan) -> None:
        task = current_task()
        for number, (step, *given) in enumerate(plan.steps):
            match step:
                case "write":
                    task.add_artifact(given[0], **given[1])
                case "file":
                    task.add_artifact(base64.b64decode(given[0]), **given[1])
                case "part":
                    task.add_artifact(Part(**given[0]), **given[1])
                case "attest":
                    task.attest(**given[0])
                case "effect":
                    task.idempotency_key(given[0])
                case "ask":
                    await task.ask("Go on?", returns=bool, **given[0])
                case "escalate":
                    await task.escalate(given[0], attempts=given[1], cap=given[1], last_error="db.internal refused")
                case "call":
                    await RemoteAgent(given[0]).call(given[1])
                case "continue":
                    workflow.continue_as_new(Plan(steps=plan.steps[number + 1 :]))
                case "hang":
                    await asyncio.Future()
                case "reject":
                    raise Rejected("No.")
                case "fail":
                    raise ApplicationError("It failed.") from ApplicationError("db.internal refused")
