import asyncio
import math
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field
from temporalio import activity, workflow
from temporalio.exceptions import ApplicationError

from a2a_temporal import Rejected, agent, current_task

INNER_ERROR = "db-7.internal refused the connection"


def seconds(count):
    return None if count is None else timedelta(seconds=count)


class Claim(BaseModel):
    reference: str = ""
    assignee: str | None = None
    escalate_to: list[str] = []
    escalate_after: float | None = None
    remind_every: float | None = None
    timeout: float | None = None
    catch_timeout: bool = True


class Bank:
    """Has no idempotency key: every call is a payment. Each one lasts until `open` is set."""

    def __init__(self):
        self.paid = []
        self.open = asyncio.Event()
        self.open.set()

    @activity.defn(name="pay")
    async def pay(self, reference: str) -> None:
        self.paid.append(reference)
        await self.open.wait()


@agent(name="payments")
@workflow.defn
class Payments:
    @workflow.run
    async def run(self, claim: Claim) -> dict:
        task = current_task()
        try:
            answer = await task.ask(
                "Pay it?",
                returns=bool,
                assignee=claim.assignee,
                escalate_to=claim.escalate_to,
                escalate_after=seconds(claim.escalate_after),
                remind_every=seconds(claim.remind_every),
                timeout=seconds(claim.timeout),
            )
        except TimeoutError:
            if not claim.catch_timeout:
                raise
            return {"instead": (await task.ask("Nobody answered. What now?")).value}
        if not answer.value:
            raise Rejected(f"Declined by {answer.by}")
        with task.uncancelable():
            await workflow.execute_activity("pay", claim.reference, start_to_close_timeout=timedelta(minutes=5))
            return {"by": answer.by, "at": answer.at}


@agent(name="whoami")
@workflow.defn
class WhoAmI:
    @workflow.run
    async def run(self, text: str) -> dict:
        return {"name": current_task().caller, "tenant": current_task().tenant}


@agent(name="staff-only", role="staff")
@workflow.defn
class StaffOnly:
    @workflow.run
    async def run(self, text: str) -> str:
        return text


@activity.defn
async def break_down() -> None:
    raise ApplicationError(INNER_ERROR, non_retryable=True)


@agent(name="desk")
@workflow.defn
class Desk:
    """Asks the clerks, and then stops in the situation that its text names."""

    @workflow.run
    async def run(self, situation: str) -> str:
        task = current_task()
        await task.ask("Is it complete?", assignee="clerks")
        match situation:
            case "assigned":
                await task.ask("Pay it?", assignee="managers", escalate_to="finance")
            case "unassigned":
                await task.ask("Which account?")
            case "auth":
                await task.require_auth("Sign in at the bank.")
            case "receiving":
                await task.receive()
            case "failed":
                await workflow.execute_activity(break_down, start_to_close_timeout=timedelta(minutes=1))
            case "undelivered" | "unknown":
                decision = await task.escalate(
                    "charge",
                    attempts=3,
                    cap=3,
                    last_error=INNER_ERROR,
                    suggested_handoff="backup",
                    returns=int,
                    undelivered=situation == "undelivered",
                )
                return f"{decision.action} {decision.remote} {decision.result!r} by {decision.by}"
        return "done"


class Address(BaseModel):
    city: str
    floor: int


@dataclass
class Budget:
    amounts: list[float]
    limit: float = math.inf


TYPES = {
    "budget": Budget,
    "optional float": float | None,
    "currency": Annotated[str | int, AfterValidator(lambda code: {"EUR": 978}[code])],
    "bool": bool,
    "described bool": Annotated[bool, Field(description="Whether to pay.")],
    "int": int,
    "float": float,
    "decimal": Decimal,
    "date": date,
    "size": Literal["small", "Large"],
    "address": Address,
}


@agent(name="quiz")
@workflow.defn
class Quiz:
    """Asks for a value of the named type again and again, and publishes each one that it gets."""

    @workflow.run
    async def run(self, kind: str) -> None:
        while True:
            answer = await current_task().ask("Next?", returns=TYPES[kind])
            current_task().add_artifact(repr(answer.value), artifact_id="latest")


@agent(name="both")
@workflow.defn
class Both:
    @workflow.run
    async def run(self, text: str) -> str:
        task = current_task()
        first, second = await asyncio.gather(task.ask("First?"), task.ask("Second?"))
        return f"{first.value}, {second.value}"


@agent(name="signin")
@workflow.defn
class SignIn:
    @workflow.run
    async def run(self, text: str) -> str:
        task = current_task()
        signed = await task.require_auth("Sign in at the bank.")
        answer = await task.ask("Pay it?", assignee="managers")
        return f"signed in by {signed.by}, {answer.value}"
