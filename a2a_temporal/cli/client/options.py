"""The options that the commands which talk to a bridge have in common."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_URL = "http://127.0.0.1:8000"

Url = Annotated[str, typer.Option("--url", envvar="A2A_TEMPORAL_URL", metavar="URL", help="The bridge's address.")]
Key = Annotated[
    str | None,
    typer.Option(
        "--key",
        "--api-key",
        "--token",
        envvar=["A2A_TEMPORAL_KEY", "A2A_TEMPORAL_TOKEN"],
        metavar="KEY",
        help="Your API key or bearer token.",
    ),
]
Agent = Annotated[
    str | None, typer.Option("--agent", "-a", metavar="NAME", help="The agent, where it cannot be worked out.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
TaskId = Annotated[str, typer.Argument(metavar="TASK", help="The task's id.")]
Reason = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why. The task keeps it on record.")]
Data = Annotated[
    str | None,
    typer.Option("--data", "-d", metavar="JSON", help="A data part: JSON, @FILE, or - for standard input."),
]
Files = Annotated[
    list[Path] | None,
    typer.Option(
        "--file", "-f", exists=True, dir_okay=False, metavar="FILE", help="A file to attach. May be repeated."
    ),
]
