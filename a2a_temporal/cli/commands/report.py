"""`report`."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from ...journal.model import timestamp
from ...journal.records.report import Report, duration
from ..client.connection import connect
from ..client.records import fetch
from ..output import note, one_line, print_json, print_table, say
from .options import DEFAULT_URL, AsJson, Key, Url

_AGO = re.compile(r"(\d+(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)(?: ago)?")
_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}


def _moment(typed: str) -> datetime:
    typed = " ".join(typed.split())
    try:
        if typed.lower() == "now":
            return datetime.now(UTC)
        if ago := _AGO.fullmatch(typed.lower()):
            return datetime.now(UTC) - timedelta(seconds=float(ago[1]) * _UNITS[ago[2][0]])
        return datetime.fromisoformat(typed.upper().replace(" UTC", "Z")).astimezone(UTC)
    except (ValueError, OverflowError):
        raise typer.BadParameter(
            "give a time back, like 24h or 7d, or one like 2031-01-02 or 2031-01-02T12:00Z."
        ) from None


def report(
    since: Annotated[
        datetime | None,
        typer.Option(
            parser=_moment, metavar="TIME", help="24h, 7d, or a date or time. Default: a week before --until."
        ),
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(parser=_moment, metavar="TIME", help="The end, itself left out. Default: now.")
    ] = None,
    agent: Annotated[str | None, typer.Option("--agent", "-a", metavar="NAME", help="Only this agent.")] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Add up attempts, escalations, failures and waits for people, over the tasks that you may see."""
    params = {name: timestamp(moment) for name, moment in {"since": since, "until": until}.items() if moment}
    with connect(url, key, agent, as_json=as_json) as bridge:
        found = fetch(bridge, "report", Report, params | {"agent": bridge.agent or ""})
    if as_json:
        print_json(found.to_dict())
    else:
        _print(found)
    if found.incomplete:
        note(f"Temporal no longer has the earlier runs of {found.incomplete} of the tasks. They are counted in part.")


def _print(found: Report) -> None:
    since, until = (f"{moment.astimezone():%Y-%m-%d %H:%M %Z}" for moment in (found.since, found.until))
    say(f"{found.tasks} task{'' if found.tasks == 1 else 's'} from {since} to {until}")
    say(f"Ended: {_counted(found.ended) or 'none'}")
    _section(
        "Decision points",
        ("AGENT", "STEP", "ATTEMPTS", "ESCALATIONS", "DECIDED"),
        [(p.agent, p.decision_id, p.attempts, p.escalations, _counted(p.decisions)) for p in found.decision_points],
    )
    _section(
        "Failures",
        ("AGENT", "KIND", "TASKS", "DELEGATIONS"),
        [(each.agent, each.kind, each.tasks, each.delegations) for each in found.failures],
    )
    _section(
        "Waiting for people",
        ("AGENT", "ROLE", "ASKED", "ANSWERED", "MOVED UP", "OPEN", "TOTAL", "MEDIAN", "LONGEST"),
        [
            (
                *(each.agent, each.role, each.questions, each.answered, each.moved_up, each.open),
                *map(duration, (each.total_seconds, each.median_seconds, each.longest_seconds)),
            )
            for each in found.waiting
        ],
    )


def _section(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    say(f"\n{title}{'' if rows else ': none'}")
    if rows:
        print_table(headers, ([one_line(str(cell), 60) for cell in row] for row in rows))


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())
