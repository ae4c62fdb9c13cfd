"""What the archive keeps of a task. It is stored for years."""

from ..journal.entries import Entry
from ..journal.fold import Task
from ..journal.model import Format, JsonModel


class ArchivedRun(JsonModel):
    """The journal of one closed run, with no reference to a blob, so that it stands without its history."""

    version: Format
    task_queue: str
    previous_run: str | None = None
    next_run: str | None = None
    snapshot: Task | None = None
    """The task before `entries`, if the run continued another."""
    entries: list[Entry]
