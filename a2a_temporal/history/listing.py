"""Finds tasks through Temporal's visibility, newest status first.

Every value in a query is a digest, a state's name or a time, so that no caller's text is ever part of one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from temporalio.client import Client, WorkflowExecution

from ..contracts.search_attributes import KEYWORDS, STATE, UPDATED
from ..journal.callers import OPERATORS, Caller
from ..journal.model import timestamp, to_millisecond
from ..journal.search import Facet, keyword
from ..protocol.states import ENDINGS, WAITING, State
from .indexed import IndexedTask

_RUNNING = "ExecutionStatus = 'Running'"
_OUTSIDE_ENDINGS = {
    State.COMPLETED: ["Completed"],
    State.CANCELED: ["Canceled"],
    State.FAILED: ["Failed", "Terminated", "TimedOut"],
}
_MILLISECOND = timedelta(milliseconds=1)


class ListedTask(NamedTuple):
    """Rows sort in the order of a listing, reversed."""

    updated: datetime
    task_id: str


@dataclass(frozen=True, kw_only=True)
class TaskQuery:
    """Which tasks to find, for one caller."""

    caller: Caller
    """Only what this caller may see is found."""
    agents: Sequence[str] = ()
    """Empty for all."""
    own: bool = False
    """Only tasks that the caller owns, whatever their roles."""
    context_id: str = ""
    state: State | None = None
    since: datetime | None = None
    parent: str = ""
    waiting_for_caller: bool = False
    open_between: tuple[datetime, datetime] | None = None
    """Every run that was open at some time in this range, so that a continued task is found once for each."""

    def query(self) -> str:
        caller = self.caller
        runs = "ExecutionStatus != 'ContinuedAsNew'"
        if self.open_between:
            since, until = map(timestamp, self.open_between)
            runs = f"StartTime < '{until}' AND ({_RUNNING} OR CloseTime >= '{since}')"
        clauses = [runs, f"{STATE.name} IS NOT NULL"]
        if self.agents:
            clauses.append(_has("agent", *self.agents))
        if self.own or not caller.trusted:
            clauses.append(_has("tenant", caller.tenant))
        if self.own:
            clauses.append(_has("owner", caller.name))
        elif not caller.holds(OPERATORS):
            clauses.append(_any(_has("owner", caller.name), _has("reader", caller.name), _asks_role(caller)))
        if self.waiting_for_caller:
            clauses.append(f"{_RUNNING} AND {STATE.name} IN {_listed(WAITING)}")
        if self.waiting_for_caller and not caller.trusted:
            others = f"{KEYWORDS.name} NOT IN {_listed([keyword('owner', caller.name)])}"
            assigned = _asks_role(caller)
            clauses.append(_any(_has("asks-caller", caller.name), assigned and f"({assigned} AND {others})"))
        if self.context_id:
            clauses.append(_has("context", self.context_id))
        if self.parent:
            clauses.append(_has("parent", self.parent))
        if self.state:
            clauses.append(_in_state(self.state))
        if self.since:
            # Status times are whole milliseconds, so a finer bound rounds up.
            clauses.append(_updated(">=", to_millisecond(within_range(self.since) + timedelta(microseconds=999))))
        return " AND ".join(clauses)


def within_range(moment: datetime) -> datetime:
    """The nearest time that Temporal can compare."""
    return min(max(moment, datetime(1971, 1, 1, tzinfo=UTC)), datetime(2200, 1, 1, tzinfo=UTC))


async def count(client: Client, search: TaskQuery) -> int:
    return (await client.count_workflows(search.query())).count


async def find(
    client: Client, search: TaskQuery, limit: int, after: ListedTask | None = None, *, oldest: bool = False
) -> list[ListedTask]:
    """The next `limit` rows after the cursor, newest first unless `oldest`.

    SQL stores cannot sort by our attribute. So the best rows seen so far set a bound on the time, and the query is
    asked again with that bound until one reply holds all that is left. Temporal's own order, newest start first, is
    close to ours, so this usually takes one or two calls however many tasks there are.
    """
    query = search.query()
    if after:
        query += f" AND {_updated('>=', after.updated) if oldest else _updated('<', after.updated + _MILLISECOND)}"
    best: dict[str, ListedTask] = {}
    bound, token = "", None
    while True:
        page = client.list_workflows(query + bound, page_size=limit + max(limit // 2, 25), next_page_token=token)
        await page.fetch_next_page()
        for row in map(_row, page.current_page or ()):
            if not after or (row > after if oldest else row < after):
                best[row.task_id] = row
        rows = sorted(best.values(), reverse=not oldest)[:limit]
        if not page.next_page_token:
            return rows
        best = {row.task_id: row for row in rows}
        tighter = bound
        if len(rows) == limit:
            last = rows[-1].updated
            tighter = f" AND {_updated('<', last + _MILLISECOND) if oldest else _updated('>=', last)}"
        bound, token = tighter, page.next_page_token if tighter == bound else None


def _row(execution: WorkflowExecution) -> ListedTask:
    task = IndexedTask.of(execution)
    return ListedTask(task.updated, task.id)


def _listed(values: Iterable[str]) -> str:
    return "(" + ", ".join(f"'{value}'" for value in sorted(values)) + ")"


def _any(*clauses: str) -> str:
    return "(" + " OR ".join(filter(None, clauses)) + ")"


def _has(facet: Facet, *values: str) -> str:
    return f"{KEYWORDS.name} IN {_listed(keyword(facet, value) for value in values)}"


def _asks_role(caller: Caller) -> str:
    return f"({_has('asks-role', *caller.roles)} AND {_RUNNING})" if caller.roles else ""


def _in_state(state: State) -> str:
    """A run that was closed from outside could not update its attributes."""
    if state not in ENDINGS:
        return f"{STATE.name} = '{state}' AND {_RUNNING}"
    statuses = _OUTSIDE_ENDINGS.get(state)
    outside = f"({STATE.name} NOT IN {_listed(ENDINGS)} AND ExecutionStatus IN {_listed(statuses)})" if statuses else ""
    return _any(f"{STATE.name} = '{state}'", outside)


def _updated(comparison: str, moment: datetime) -> str:
    own_time = f"({_RUNNING} OR {STATE.name} IN {_listed(ENDINGS)})"
    return _any(
        f"({UPDATED.name} {comparison} '{timestamp(moment)}' AND {own_time})",
        f"(CloseTime {comparison} '{timestamp(moment)}' AND ExecutionStatus != 'Running' "
        f"AND {STATE.name} NOT IN {_listed(ENDINGS)})",
    )
