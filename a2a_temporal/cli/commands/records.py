"""`export` and `report`: the commands that read a bridge's records."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from ...journal.model import timestamp
from ...journal.records.disclosure import DisclosedJournal
from ...journal.records.report import Report, duration
from ...protocol.parts import Json
from ..client import exports as folders
from ..client.connection import connect
from ..client.records import fetch, of_task
from ..output import note, one_line, print_json, print_table, say
from .options import DEFAULT_URL, AsJson, Key, Url


def export(
    task_id: Annotated[str | None, typer.Argument(metavar="TASK", help="The task's id.")] = None,
    folder: Annotated[Path | None, typer.Argument(metavar="DIR", help="A new or empty folder.")] = None,
    verify: Annotated[
        Path | None, typer.Option("--verify", metavar="DIR", help="Check an export instead. Needs no bridge.")
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Write a task's record to a folder, or check such a folder."""
    if not (target := verify or folder) or bool(verify) == bool(task_id):
        raise typer.BadParameter("give TASK and DIR, or --verify DIR.")
    try:
        if task_id:
            if not folders.is_free(target):
                _fail(f"{target} is not an empty folder, and an export replaces nothing.", as_json)
            with connect(url, key, as_json=as_json) as bridge:
                journal = of_task(bridge, task_id, "journal", DisclosedJournal)
            verified = folders.write(journal, target)
        elif target.is_dir():
            verified = folders.verify(target)
        else:
            _fail(f"{target} is not a folder.", as_json)
    except OSError as error:
        _fail(f"{target} cannot be {'written' if task_id else 'read'}: {error.strerror}.", as_json)
    except folders.Damaged as damage:
        listed = "".join(f"\n  {one_line(fault, 400)}" for fault in damage.faults)
        _fail(f"The export in {target} is damaged:{listed}", as_json, {"verified": False, "faults": damage.faults})
    if as_json:
        print_json({"verified": True, "folder": str(target)} | verified.to_dict())
        return
    counts = ", ".join(f"{n} {noun}{'' if n == 1 else 's'}" for noun, n in _counts(verified))
    said = f"task {one_line(verified.task_id)} ({verified.state}; {counts})"
    say(f"Exported {said} to {target}" if task_id else f"Verified {said} in {target}")
    say(f"SHA-256 of task.json: {verified.sha256}")
    if not verified.ended:
        note("The task had not ended, so the export has no receipt.")
    if verified.from_snapshot:
        note("Temporal no longer had the task's earlier runs, so the events begin with a snapshot.")


def _counts(verified: folders.Verified) -> list[tuple[str, int]]:
    return [("event", verified.events), ("artifact", verified.artifacts)]


def _fail(message: str, as_json: bool, more: Json | None = None) -> NoReturn:
    if as_json:
        print_json({"error": {"code": None, "message": message}} | (more or {}))
    note(f"Error: {message}")
    raise typer.Exit(1)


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
