"""Exceptions that end a task.

ApplicationError
├── Rejected     the agent declines: REJECTED, and the caller sees why
└── TaskFailure  FAILED with a kind; the caller sees `public`, and operators the whole message
"""

from temporalio.exceptions import ApplicationError

from .contracts.limits import LIMIT_ERROR
from .protocol.states import FailureKind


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
    return ApplicationError(message, type=LIMIT_ERROR, non_retryable=True)
