"""Arguments and results of the workflow and the activity that stand in front of an adopted workflow."""

from typing import Literal

from ..journal.model import Record

Condition = Literal["running", "no-worker", "stalled", "unknown-type"]


class Child(Record):
    type: str
    task_queue: str
    signal: str | None = None
