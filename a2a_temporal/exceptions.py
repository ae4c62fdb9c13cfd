"""The exceptions that end a task. Temporal stores their class names as failure types, so those never change.

```text
temporalio.exceptions.ApplicationError
├── Rejected              the agent declines: the task is REJECTED, and its caller sees why
├── TaskFailure           the task is FAILED with a kind
│   └── RemoteTaskFailed  a call to a remote agent gave no result
├── Misuse                an activity makes a call that no attempt of it can
└── (type "A2ALimit")     a limit was reached: the task is FAILED, and its caller sees which
```

A request that is turned down ends no task. That is `protocol.errors.Refusal`.
"""

from temporalio.exceptions import ApplicationError

from .contracts import names
from .contracts.limits import MAX_VALUES, check_inline
from .journal.states import FailureKind
from .protocol.errors import Refusal
from .protocol.states import State


class Rejected(ApplicationError):
    """Raise it from an agent to decline the task, which ends as REJECTED.

    Args:
        message: Why. The task's caller sees it.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message, type="Rejected", non_retryable=True)


class TaskFailure(ApplicationError):
    """Fails the task with a kind. Its caller sees only `public`, and operators see the whole message."""

    def __init__(self, message: str, kind: FailureKind, *, public: str | None = None) -> None:
        super().__init__(message, type=type(self).__name__, non_retryable=True)
        self.kind = kind
        self.public = public


class RemoteTaskFailed(TaskFailure):
    """A call gave no result. Uncaught, it fails the workflow.

    The task's caller then learns the remote's name and the kind. They learn `reason` only if it was made with `shown`.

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


class Misuse(ApplicationError, RuntimeError):
    """A call cannot work where it was made. Temporal would retry an activity for ever on a plain RuntimeError."""

    def __init__(self, message: str) -> None:
        super().__init__(message, type="RuntimeError", non_retryable=True)


def limit_reached(message: str) -> ApplicationError:
    """The error for a limit. It is known by its type, which survives the way from an activity to its workflow."""
    return ApplicationError(message, type=names.LIMIT_ERROR, non_retryable=True)


def too_many_values() -> ApplicationError:
    """The error for an artifact or a result of more than `MAX_VALUES`."""
    advice = "Give it as text or bytes, or in several chunks with an await between."
    return limit_reached(f"An artifact or a result may hold {MAX_VALUES:,} JSON values. {advice}")


def require_inline(what: str, size: int) -> None:
    """Raises the error for a limit if `size` bytes do not fit in a history."""
    try:
        check_inline(what, size)
    except Refusal as refusal:
        raise limit_reached(refusal.message) from None
