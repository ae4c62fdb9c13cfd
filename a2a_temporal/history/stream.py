"""A task's stream events, rendered once for all of its subscribers."""

from bisect import bisect_right
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field

from ..journal import entries as e
from ..journal import views
from ..journal.fold import Task, apply, begin, fold
from ..protocol.parts import Json
from .events import Stall
from .follower import Tail


@dataclass(frozen=True)
class Update:
    sequence: int
    """The SSE event id. A change of `stalled` is in no journal, and repeats the id before it."""
    event: Json
    final: bool = False
    """The stream ends after it."""
    encoded: dict[object, bytes] = field(default_factory=dict, compare=False)
    """For a binding to keep its serialization in, so that many subscribers cost one."""


Stream = AsyncGenerator[list[Update], None]
"""Updates that are ready together come together, so that they cost a subscriber one write."""


@dataclass(frozen=True)
class Change:
    public: Update
    full: Update
    """For operators. It is the same object unless there is a failure's text to show."""
    waits_on: str | None = None
    """The question that is open after this change."""
    stalled: bool = False


class Feed:
    """Subscribers keep only a position in `changes`, so a slow one holds up nobody and buffers nothing."""

    def __init__(self, tail: Tail) -> None:
        self.tail = tail
        self._changes: list[Change] = []
        self._task: Task | None = None
        self._rendered = 0

    @property
    def earliest(self) -> int:
        """The lowest sequence that `as_of` can give."""
        return self.tail.base.sequence if self.tail.base else 1

    def as_of(self, sequence: int) -> Task:
        return fold((entry for entry in self.tail.entries if entry.sequence <= sequence), self.tail.base)

    def position_after(self, sequence: int) -> int:
        changes = self.changes()
        position = bisect_right(changes, sequence, key=lambda change: change.public.sequence)
        # A snapshot knows nothing of a stall that began after its entry, so that change is sent again.
        stalled = position and changes[position - 1].stalled and changes[position - 1].public.sequence == sequence
        return position - 1 if stalled else position

    def changes(self) -> list[Change]:
        """Rendered only when asked for: most tasks are never streamed."""
        if not self._task and self.tail.base:
            self._task = self.tail.base.model_copy(deep=True)
        for step in self.tail.steps[self._rendered :]:
            if isinstance(step, e.Opened):
                self._task = begin(step)
            elif change := self._render(step):
                self._changes.append(change)
        self._rendered = len(self.tail.steps)
        return self._changes

    def _render(self, step: e.Entry | Stall) -> Change | None:
        task = self._task
        assert task
        if isinstance(step, Stall):
            task.stalled = step.stalled
            event: Json | None = views.status_event(task)
        else:
            apply(task, step)
            event = views.event(task, step)
        if event is None:
            return None
        public = full = Update(task.sequence, event, final=task.ended)
        if "statusUpdate" not in event:
            return Change(public, full)
        if (task.question and task.question.escalation) or (task.ending and task.ending.detail):
            full = Update(task.sequence, views.status_event(task, full=True), final=task.ended)
        return Change(public, full, task.question.id if task.question else None, task.stalled)
