"""Shows the task's state and question in Temporal's UI."""

import re

from temporalio import workflow

from ...journal.fold import Task
from ...protocol.parts import text_of

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


class Details:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._shown = ""

    def show(self) -> None:
        if workflow.get_current_details() != self._shown:
            return  # The agent writes its own.
        task = self._task
        lines = [f"**A2A task:** {task.state}"]
        if task.status_message:
            label = f"Question {task.question.id}" if task.question else "Status"
            lines.append(f"**{label}:** {_as_text(text_of(task.status_message['parts']))}")
        if task.question and task.question.assignee:
            lines.append(f"**Assignee:** {_as_text(task.question.assignee)}")
        if task.flagged:
            lines.append(f"**Flagged:** {_as_text(task.flagged.reason)}")
        self._shown = "\n\n".join(lines)
        workflow.set_current_details(self._shown)


def _as_text(text: str) -> str:
    """The UI renders Markdown, in which a caller's text could be a link or an image."""
    return _PUNCTUATION.sub(r"\\\g<0>", " ".join(text[:1000].split()))
