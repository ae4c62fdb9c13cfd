"""`export`."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

from ...journal.records.disclosure import DisclosedJournal
from ...protocol.parts import Json
from ..client import exports as folders
from ..client.connection import connect
from ..client.records import of_task
from ..output import note, one_line, print_json, say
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
