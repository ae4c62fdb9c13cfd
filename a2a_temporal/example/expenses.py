"""An agent that has a claim checked by another agent, waits for a person's approval, and pays."""

import os
from datetime import timedelta
from decimal import Decimal

from pydantic import BaseModel, Field
from temporalio import activity, workflow

from a2a_temporal import Rejected, RemoteAgent, agent, current_task


class Claim(BaseModel):
    """What an employee asks to be paid."""

    employee: str = Field(examples=["Sam"])
    purpose: str = Field(examples=["Train to Lyon"])
    amount: Decimal = Field(gt=0, max_digits=10, decimal_places=2, examples=["120.50"])


class Risk(BaseModel):
    """The fraud agent's answer, from 0 (honest) to 1 (fraud)."""

    score: float


class Receipt(BaseModel):
    """Proof that a claim was paid."""

    payment: str
    amount: Decimal
    approved_by: str


@activity.defn
def pay(claim: Claim, idempotency_key: str) -> str:
    """Stands for a bank. An activity can run twice, so a real one must be given the key; here every call is a line."""
    with open(os.environ.get("EXPENSES_LEDGER", "ledger.jsonl"), "a", encoding="utf-8") as ledger:
        print(claim.model_dump_json(), file=ledger)
    return f"payment-{idempotency_key[-8:]}"


@agent(name="expenses")
@workflow.defn
class Expenses:
    """Checks an expense claim for fraud, asks a manager to approve it, and pays it."""

    @workflow.run
    async def run(self, claim: Claim) -> Receipt:
        task = current_task()
        task.progress("Checking for fraud")
        risk = await RemoteAgent("fraud").call(claim, returns=Risk)
        if risk.score > 0.8:
            raise Rejected("The claim looks like fraud.")

        answer = await task.ask(
            f"Pay {claim.amount:.2f} to {claim.employee} for {claim.purpose}?",
            returns=bool,
            assignee="managers",
            escalate_after=timedelta(days=2),
            escalate_to="finance",
        )
        if not answer.value:
            raise Rejected(f"Declined by {answer.by}.")

        with task.uncancelable():
            payment = await workflow.execute_activity(
                pay, args=[claim, task.idempotency_key("pay")], start_to_close_timeout=timedelta(seconds=30)
            )
            return Receipt(payment=payment, amount=claim.amount, approved_by=answer.by)
