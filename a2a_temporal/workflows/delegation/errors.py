"""The one exception of a call."""

from ...exceptions import TaskFailure
from ...protocol.states import FailureKind, State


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
