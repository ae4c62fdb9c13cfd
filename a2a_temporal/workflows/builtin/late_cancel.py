"""Goes on asking a remote to cancel, after the workflow that gave it the work has stopped waiting."""

from datetime import timedelta
from typing import Any

from temporalio import workflow

from ...contracts import names
from ...contracts.remote import RemoteAddress, RemoteResult
from ..delegation import steps

_PATIENCE = timedelta(days=1)


@workflow.defn(name=names.LATE_CANCEL_WORKFLOW)
class LateCancelWorkflow:
    """Retries the cancel of one remote task for up to a day."""

    @workflow.run
    async def run(self, plain: Any) -> str | None:
        result = await steps.cancel(RemoteAddress.model_validate(plain), within=_PATIENCE)
        return RemoteResult.model_validate(result).cancel
