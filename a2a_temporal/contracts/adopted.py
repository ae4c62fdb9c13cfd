"""Arguments and results of the workflow and the activity that stand in front of an adopted workflow."""

from typing import Literal

from ..journal.model import JsonModel

ChildCondition = Literal["running", "no-worker", "stalled", "unknown-type"]


class AdoptedChild(JsonModel):
    type: str
    task_queue: str
    signal: str | None = None
