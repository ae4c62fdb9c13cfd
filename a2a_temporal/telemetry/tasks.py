"""Counts and logs what a task does, on the worker that runs it, and the reads of it that fail on a bridge."""

import logging
from collections.abc import Callable
from functools import partial

from prometheus_client import Counter, Histogram
from temporalio import workflow

from ..journal import entries as e
from ..journal.fold import Task
from ..protocol.states import State

logger = logging.getLogger("a2a_temporal.tasks")

# A task may take milliseconds, or wait weeks for a person.
_SECONDS = (0.05, 0.25, 1, 5, 30, 120, 600, 3_600, 4 * 3_600, 86_400, 3 * 86_400, 14 * 86_400)

_DURATION = Histogram(
    "a2a_task_duration_seconds", "From a task's first message to its ending.", ["agent", "state"], buckets=_SECONDS
)
_IN_STATE = Histogram(
    "a2a_task_state_seconds", "How long a task stayed in a state that it left.", ["agent", "state"], buckets=_SECONDS
)
_FAILURES = Counter("a2a_task_failures", "Tasks that failed.", ["agent", "kind"])
_ESCALATIONS = Counter("a2a_escalations", "Decisions asked for, questions moved up, and flags.", ["agent", "kind"])
UNREADABLE = Counter("a2a_unreadable_reads", "Reads that found a task unreadable.", ["kind"])


class TransitionReporter:
    """Counts and logs a task's changes of state, and its requests for a decision, moved-up questions and flags.

    `note` collects them and `report` emits them when the journal is flushed, so that a workflow task that fails over
    and over reports nothing.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self._state = task.state
        self._entered = task.updated
        self._reports: list[Callable[[], None]] = []

    def note(self, entry: e.Entry) -> None:
        if self._task.state is not self._state:
            seconds = max((entry.at - self._entered).total_seconds(), 0)
            self._reports.append(partial(self._moved, entry, self._state, self._task.state, seconds))
            self._state = self._task.state
            self._entered = entry.at
        kind = _escalation_kind(entry)
        if kind:
            self._reports.append(partial(self._escalated, entry, kind))

    def report(self) -> None:
        reports = self._reports
        self._reports = []
        if not workflow.unsafe.is_replaying():
            for report in reports:
                report()

    def _moved(self, entry: e.Entry, old: State, new: State, seconds: float) -> None:
        agent = self._task.origin.agent
        age = max((entry.at - self._task.created).total_seconds(), 0)
        failure = entry.failure if isinstance(entry, e.Ended) else None
        _IN_STATE.labels(agent, old).observe(seconds)
        if isinstance(entry, e.Ended):
            _DURATION.labels(agent, new).observe(age)
        if failure:
            _FAILURES.labels(agent, failure).inc()
        if logger.isEnabledFor(logging.INFO):
            fields = self._fields(entry) | {"transition": f"{old}->{new}", "duration": seconds, "age": age}
            fields |= {"failure": failure.value} if failure else {}
            logger.info("Task %s: %s -> %s after %.3f s", self._task.id, old, new, seconds, extra=fields)

    def _escalated(self, entry: e.Entry, kind: str) -> None:
        _ESCALATIONS.labels(self._task.origin.agent, kind).inc()
        logger.info("Task %s: escalation (%s)", self._task.id, kind, extra=self._fields(entry) | {"escalation": kind})

    def _fields(self, entry: e.Entry) -> dict[str, object]:
        return {"task_id": self._task.id, "agent": self._task.origin.agent, "sequence": entry.sequence}


def _escalation_kind(entry: e.Entry) -> str | None:
    if isinstance(entry, e.Asked) and entry.question.escalation:
        return "decision"
    if isinstance(entry, e.Reassigned):
        return "moved-up"
    return "flag" if isinstance(entry, e.Flagged) else None
