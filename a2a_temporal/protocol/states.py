"""The states of a task and the changes between them.

- A task starts SUBMITTED and never returns there.
- It waits for a person in INPUT_REQUIRED or AUTH_REQUIRED, and leaves either only for WORKING or an ending.
- Any state can end, because Temporal can close a run at any moment. An ending never changes.
"""

from enum import StrEnum


class State(StrEnum):
    """A task's state. The values are the names of A2A 0.3; `wire` gives that of 1.0."""

    SUBMITTED = "submitted"
    WORKING = "working"
    INPUT_REQUIRED = "input-required"
    AUTH_REQUIRED = "auth-required"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELED = "canceled"
    REJECTED = "rejected"

    @property
    def wire(self) -> str:
        """The name that A2A 1.0 uses."""
        return f"TASK_STATE_{self.name}"

    @classmethod
    def from_wire(cls, name: str) -> "State":
        return cls[name.removeprefix("TASK_STATE_")]


WAITING = frozenset({State.INPUT_REQUIRED, State.AUTH_REQUIRED})
ENDINGS = frozenset({State.COMPLETED, State.FAILED, State.CANCELED, State.REJECTED})
