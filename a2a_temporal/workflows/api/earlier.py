"""`task.earlier_tasks()`: what the same caller has asked of this agent in this context."""

from datetime import timedelta

from a2a import types as sdk
from google.protobuf import json_format
from temporalio import workflow

from ...journal.callers import Caller
from ...journal.model import Moment, Record
from ..runtime.run import side_queue
from ..runtime.task_runtime import LiveTask

EARLIER = "a2a.earlier-tasks"
MAX_EARLIER = 100


class Earlier(Record):
    agent: str
    caller: Caller
    context_id: str
    before: Moment
    limit: int


async def earlier_tasks(live: LiveTask, limit: int) -> list[sdk.Task]:
    if not 1 <= limit <= MAX_EARLIER:
        raise ValueError(f"limit must be from 1 to {MAX_EARLIER}, not {limit}.")
    if not live.mark:  # No bridge started this run, so it is alone in its context.
        return []
    terms = live.terms
    wanted = Earlier(
        agent=terms.agent, caller=terms.caller, context_id=terms.context_id, before=live.task.created, limit=limit
    )
    views = await workflow.execute_activity(
        EARLIER, wanted.plain(), task_queue=side_queue(), start_to_close_timeout=timedelta(seconds=30)
    )
    return [json_format.ParseDict(view, sdk.Task(), ignore_unknown_fields=True) for view in views]
