"""Exceptions that end a task.

ApplicationError
├── Rejected     the agent declines: REJECTED, and the caller sees why
└── TaskFailure  FAILED with a kind; the caller sees `public`, and operators the whole message
"""

from temporalio.exceptions import ApplicationError

from .contracts import names
from .journal.states import FailureKind
from .protocol.states import State


class Rejected(ApplicationError):
    """Raise it from an agent to decline the task. The caller sees the message."""

    def __init__(self, message: str) -> None:
        super().__init__(message, type="Rejected", non_retryable=True)


class TaskFailure(ApplicationError):
    def __init__(self, message: str, kind: FailureKind, *, public: str | None = None) -> None:
        super().__init__(message, type=type(self).__name__, non_retryable=True)
        self.kind = kind
        self.public = public


def limit_reached(message: str) -> ApplicationError:
    """Known by its type, so that it is still recognised after it has crossed from an activity."""
    return ApplicationError(message, type=names.LIMIT_ERROR, non_retryable=True)


class RemoteTaskFailed(TaskFailure):
    """A call gave no result. Uncaught, it fails the workflow.

    Attributes:
        remote: The remote's name.
        kind: `discovery`, `authentication`, `rejected`, `execution`, `timeout`, `invalid-result` or `limit`.
        reason: What the remote said, or what went wrong on the way.
        state: The remote task's state as last seen; None if the remote never answered.
        task_id: The remote task's id, if it is known.
    """

    def __init__(
        self,
        remote: str,
        kind: FailureKind,
        reason: str,
        *,
        state: State | None = None,
        task_id: str | None = None,
        shown: bool = False,
    ) -> None:
        # The reason was written for this workflow, and may say more than its own caller should learn.
        summary = f"The call to '{remote}' failed ({kind})"
        super().__init__(f"{summary}: {reason}", kind, public=f"{summary}: {reason}" if shown else f"{summary}.")
        self.remote = remote
        self.reason = reason
        self.state = state
        self.task_id = task_id
