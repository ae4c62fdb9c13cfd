"""An expense approval: small claims are paid at once, and larger ones wait for a manager, for days if need be.

a2a-temporal dev examples/expenses.py
"""

from datetime import timedelta

from pydantic import BaseModel, Field
from temporalio import activity, workflow

from a2a_temporal import Rejected, agent, current_task

NEEDS_APPROVAL_ABOVE = 100

PAYMENTS: dict[str, "Claim"] = {}
"""Stands for a bank, which pays once for each idempotency key."""


class Claim(BaseModel):
    employee: str
    amount: int = Field(gt=0)
    purpose: str


class Payment(BaseModel):
    reference: str
    approved_by: str


@activity.defn
async def pay(claim: Claim, key: str) -> str:
    PAYMENTS.setdefault(key, claim)
    return f"PAY-{key[:8]}"


@agent(name="expenses")
@workflow.defn
class Expenses:
    """Pays expense claims, with a manager's approval above 100."""

    @workflow.run
    async def run(self, claim: Claim) -> Payment:
        task = current_task()
        approver = "policy"
        if claim.amount > NEEDS_APPROVAL_ABOVE:
            answer = await task.ask(
                f"Pay {claim.employee} {claim.amount} for {claim.purpose}?",
                returns=bool,
                assignee="managers",
                escalate_after=timedelta(days=2),
                escalate_to="finance",
            )
            if not answer.value:
                raise Rejected(f"Declined by {answer.by}.")
            approver = answer.by
        # One payment at a time for each account. The wait can be cancelled, and the payment cannot.
        async with task.lock(f"account/{task.tenant}/{claim.employee}"):
            with task.uncancelable():
                reference = await workflow.execute_activity(
                    pay, args=[claim, task.idempotency_key("pay")], start_to_close_timeout=timedelta(seconds=30)
                )
                task.attest(summary=f"Paid {claim.amount} to {claim.employee}.", checks_not_made=["receipt attached"])
                return Payment(reference=reference, approved_by=approver)
