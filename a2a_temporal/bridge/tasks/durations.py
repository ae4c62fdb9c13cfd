"""Whether an agent's tasks just run to their end, and how quickly.

Following a history costs Temporal a read for every step of the workflow. Waiting for the close and then reading once
costs two, but sees no question and no stall. So that is done only for an agent that has lately had neither.
"""

from collections import deque

from ...journal.fold import Task

_REMEMBERED = 8
_LONGEST_SECONDS = 5.0


class RecentDurations:
    def __init__(self) -> None:
        self._seconds: deque[float] = deque(maxlen=_REMEMBERED)

    def note(self, task: Task) -> None:
        """Takes a task as a blocking send returns it."""
        seconds = (task.updated - task.created).total_seconds()
        if task.ended and not task.questions_asked and seconds < _LONGEST_SECONDS:
            self._seconds.append(seconds)
        else:
            self._seconds.clear()

    @property
    def closes_within(self) -> float | None:
        """How long to wait for the close, which is also how late the odd question is noticed."""
        if len(self._seconds) < _REMEMBERED:
            return None
        return min(2 * max(self._seconds) + 0.1, _LONGEST_SECONDS)
