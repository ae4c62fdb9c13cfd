"""Adds up journals over a range of time. An event counts where it happened, and a wait for its part in the range."""

import statistics
from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from pydantic import Field

from .. import entries as e
from ..fold import Task
from ..model import JsonModel, Moment

OWNER = "(owner)"
"""Stands for the role of a question that has none."""
DECIDERS = "(decision)"


class DecisionPoint(JsonModel):
    """How often one step was tried, needed a decision, and got each decision."""

    agent: str
    decision_id: str
    attempts: int = 0
    escalations: int = 0
    decisions: dict[str, int] = Field(default_factory=dict)


class Failures(JsonModel):
    """How many of an agent's tasks and delegations failed with one kind."""

    agent: str
    kind: str
    tasks: int = 0
    delegations: int = 0


class Waiting(JsonModel):
    """How long an agent's questions waited for one role."""

    agent: str
    role: str
    questions: int
    answered: int
    moved_up: int
    withdrawn: int
    open: int
    total_seconds: float
    median_seconds: float
    longest_seconds: float


class LeftOut(JsonModel):
    """A task that cannot be read, and so is in none of the figures."""

    id: str
    agent: str
    reason: str


class Report(JsonModel):
    """What happened in a range of time."""

    since: Moment
    until: Moment
    tasks: int
    """Those that were open at some time in the range."""
    incomplete: int
    """Those of them whose earlier runs have expired."""
    ended: dict[str, int]
    decision_points: list[DecisionPoint]
    failures: list[Failures]
    waiting: list[Waiting]
    unreadable: list[LeftOut] = Field(default_factory=list)


class ReportBuilder:
    """Adds tasks up. The range includes `since` and excludes `until`, so that neighbours count nothing twice."""

    def __init__(self, since: datetime, until: datetime) -> None:
        self._since, self._until = since, until
        self._tasks = self._incomplete = 0
        self._unreadable: list[LeftOut] = []
        self._ended: Counter[str] = Counter()
        self._points: dict[tuple[str, str], DecisionPoint] = {}
        self._failures: dict[tuple[str, str], Failures] = {}
        self._waits: dict[tuple[str, str], list[tuple[float, str]]] = {}

    def add(self, task: Task, entries: list[e.Entry], snapshot: Task | None) -> None:
        """`task` is the fold of `entries` on `snapshot`."""
        if task.created >= self._until or (task.ending and task.ending.at < self._since):
            return
        self._tasks += 1
        self._incomplete += bool(snapshot and snapshot.created < self._until and snapshot.updated >= self._since)
        past = [entry for entry in entries if entry.at < self._until]
        self._add_steps(task.origin.agent, past, snapshot)
        self._add_waits(task.origin.agent, past)

    def leave_out(self, task_id: str, agent: str, reason: str) -> None:
        self._unreadable.append(LeftOut(id=task_id, agent=agent, reason=reason))

    def report(self) -> Report:
        return Report(
            since=self._since,
            until=self._until,
            tasks=self._tasks,
            incomplete=self._incomplete,
            ended=dict(sorted(self._ended.items())),
            decision_points=[point for _, point in sorted(self._points.items())],
            failures=[failures for _, failures in sorted(self._failures.items())],
            waiting=[_waiting(*key, waits) for key, waits in sorted(self._waits.items())],
            unreadable=sorted(self._unreadable, key=lambda task: task.id),
        )

    def _add_steps(self, agent: str, entries: Iterable[e.Entry], snapshot: Task | None) -> None:
        calls = dict(snapshot.delegations) if snapshot else {}
        deciding = ""
        for entry in entries:
            counts = entry.at >= self._since
            match entry:
                case e.DelegationStep(delegation=call):
                    before = calls.get(call.id)
                    calls[call.id] = call
                    sends = call.attempts - (before.attempts if before else 0)
                    if counts and sends > 0:
                        self._point(agent, f"call:{call.remote}").attempts += sends
                    if counts and call.failure and not (before and before.failure):
                        self._failure(agent, call.failure).delegations += 1
                case e.Asked(question=e.Question(escalation=e.Escalation() as escalation)):
                    deciding = escalation.decision_id
                    if counts:
                        point = self._point(agent, deciding)
                        point.escalations += 1
                        # A delegation's sends were counted one by one, whether or not it came to an escalation.
                        if not any(deciding == f"call:{call.remote}" for call in calls.values()):
                            point.attempts += escalation.attempts
                case e.Accepted(action=str(action)) if counts:
                    decisions = self._point(agent, deciding).decisions
                    decisions[action] = decisions.get(action, 0) + 1
                case e.Ended() if counts:
                    self._ended[entry.state.value] += 1
                    if entry.failure:
                        self._failure(agent, entry.failure).tasks += 1

    def _add_waits(self, agent: str, entries: Iterable[e.Entry]) -> None:
        role, began = "", self._since

        def close(at: datetime, how: str) -> None:
            if role and at >= self._since:
                seconds = max((at - max(began, self._since)).total_seconds(), 0)
                self._waits.setdefault((agent, role), []).append((seconds, how))

        for entry in entries:
            match entry:
                case e.Asked(question=question):
                    role, began = question.assignee or (DECIDERS if question.escalation else OWNER), entry.at
                case e.Reassigned():
                    close(entry.at, "moved")
                    role, began = entry.assignee, entry.at
                case e.Accepted(question_id=str()) | e.Withdrawn() | e.Ended():
                    close(entry.at, "answered" if isinstance(entry, e.Accepted) else "withdrawn")
                    role = ""
        close(self._until, "open")

    def _point(self, agent: str, decision_id: str) -> DecisionPoint:
        return self._points.setdefault((agent, decision_id), DecisionPoint(agent=agent, decision_id=decision_id))

    def _failure(self, agent: str, kind: str) -> Failures:
        return self._failures.setdefault((agent, kind), Failures(agent=agent, kind=kind))


def _waiting(agent: str, role: str, waits: list[tuple[float, str]]) -> Waiting:
    seconds, ways = [each for each, _ in waits], Counter(how for _, how in waits)
    return Waiting(
        agent=agent,
        role=role,
        questions=len(waits),
        answered=ways["answered"],
        moved_up=ways["moved"],
        withdrawn=ways["withdrawn"],
        open=ways["open"],
        total_seconds=round(sum(seconds), 3),
        median_seconds=round(statistics.median(seconds), 3),
        longest_seconds=round(max(seconds), 3),
    )


def duration(seconds: float) -> str:
    """In its two largest units."""
    if seconds < 60:
        return f"{round(seconds, 1):g} s"
    minutes, rest = divmod(int(seconds), 60)
    amounts = [(minutes // 1440, "d"), (minutes // 60 % 24, "h"), (minutes % 60, "min"), (rest, "s")]
    first = next(number for number, (amount, _) in enumerate(amounts) if amount)
    return " ".join(f"{amount} {unit}" for amount, unit in amounts[first : first + 2] if amount)
