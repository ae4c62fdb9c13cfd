"""Writes to the terminal. Text from a bridge is untrusted, so control characters are escaped before it is printed."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import typer

from ..telemetry.text import escaped

_UNINDENTED_LINE = re.compile(r"(?<=.)\n(?!  |$)", re.DOTALL)
_UNLIMITED = 10_000


def one_line(text: str, limit: int | None = None) -> str:
    """For a place where a line break would let the text pass for another row."""
    line = " ".join(escaped(text).split())
    return line if limit is None or len(line) <= limit else f"{line[: limit - 3]}..."


def say(text: str, *, end: str = "\n") -> None:
    """Writes a result to standard output, and flushes it: whoever started the process may be waiting for the line."""
    typer.echo(escaped(text) + end, nl=False)


def note(text: str, *, end: str = "\n") -> None:
    """Writes progress, a question or an error to standard error.

    Later lines are indented, so that quoted text cannot pass for a note of its own.
    """
    typer.echo(_UNINDENTED_LINE.sub("\n  ", escaped(text)) + end, nl=False, err=True)


def fail(message: str, *, as_json: bool = False, code: int | None = None, **details: Any) -> NoReturn:
    """Ends the command with exit status 1. `code` and `details` appear only in the JSON."""
    if as_json:
        print_json({"error": {"code": code, "message": message}} | details)
    note(f"Error: {message}")
    raise typer.Exit(1) from None


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2))  # In ASCII, which escapes every control character and loses nothing.


def print_table(headers: Sequence[str] | None, rows: Iterable[Sequence[str]]) -> None:
    """Only the last column wraps, and only at a terminal, so that an id can always be copied whole."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[Text(escaped(cell)) for cell in row] for row in rows]
    table = Table(*(headers or ()), box=None, show_header=bool(headers), pad_edge=False)
    for row in cells:
        table.add_row(*row)
    for column in table.columns[:-1]:
        column.no_wrap = True
    table.columns[-1].overflow = "fold"
    console = Console()
    terminal_width = console.width
    console.width = _UNLIMITED
    if console.is_terminal:
        columns = zip(*cells, *([headers] if headers else []), strict=True)
        fixed = sum(max(console.measure(cell).maximum for cell in column) + 2 for column in list(columns)[:-1])
        console.width = max(terminal_width, fixed + 20)
    with console.capture() as capture:
        console.print(table)
    typer.echo("\n".join(line.rstrip() for line in capture.get().splitlines()))
