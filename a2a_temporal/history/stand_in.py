"""What one caller is shown of a task that cannot be read."""

from dataclasses import dataclass
from datetime import datetime

from ..journal.model import timestamp
from ..protocol.parts import EXTENSION, Json
from .unreadable import UnreadableTask
from .visibility.indexed import IndexedTask


@dataclass(frozen=True)
class Unreadable:
    """Stands in for the task, in a list or on its page, for a caller whom its search attributes let see it."""

    indexed: IndexedTask
    agent: str
    error: UnreadableTask
    full: bool
    """The caller is an operator, who gets the error's detail and may force a cancel."""

    @property
    def id(self) -> str:
        return self.indexed.id

    @property
    def updated(self) -> datetime:
        return self.indexed.updated

    @property
    def detail(self) -> str:
        return self.error.detail if self.full else ""

    def refusal(self) -> UnreadableTask:
        """For a request that needs the task's content."""
        reason = f"{self.error.reason} {self.detail}".strip()
        return UnreadableTask(self.error.fault, reason)

    def view(self, context_id: str = "") -> Json:
        """As an A2A task. The cause is also the status message, for clients that ignore the extension."""
        parts = [{"text": self.error.message}]
        message = {"messageId": f"{self.id}:unreadable", "role": "ROLE_AGENT", "parts": parts, "taskId": self.id}
        status = {"state": self.indexed.state.wire, "timestamp": timestamp(self.updated), "message": message}
        cause = {"kind": self.error.fault, "reason": self.error.reason}
        if self.detail:
            cause["detail"] = self.detail
        metadata = {EXTENSION: {"unreadable": cause}}
        return {"id": self.id, "contextId": context_id, "status": status, "metadata": metadata}
