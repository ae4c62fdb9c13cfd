"""Arguments and results of the workflow and the activity that stand in front of an adopted workflow."""

from typing import Literal

from ..journal.model import JsonModel

ChildCondition = Literal["running", "no-worker", "stalled", "unknown-type"]


class AdoptedChild(JsonModel):
    """The existing workflow to start, and the signal that passes follow-up messages to it."""

    type: str
    task_queue: str
    signal: str | None = None
