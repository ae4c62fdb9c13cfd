"""What the journal keeps of one call to a remote agent."""

from typing import Literal

from ..protocol.states import FailureKind, State
from .model import Record


class Delegated(Record):
    """The whole state of one delegation. A later record with the same `id` replaces it."""

    id: str
    remote: str
    task_id: str | None = None
    context_id: str | None = None
    state: State | None = None
    """The remote task's state as last seen; absent until the remote has answered."""
    stale: bool = False
    attempts: int = 0
    failure: FailureKind | None = None
    cancel: Literal["requested", "confirmed", "refused", "unconfirmed"] | None = None
    used: bool = False
    """Its result was accepted and handed to the agent."""
    sha256: str | None = None
