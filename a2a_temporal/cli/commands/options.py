"""The options that several commands share, and the settings that they add up to."""

import enum
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..runtime.running import CommandError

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


if TYPE_CHECKING:
    from ...settings import Settings


class Level(enum.StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class Format(enum.StrEnum):
    TEXT = "text"
    JSON = "json"


Targets = Annotated[
    list[str] | None, typer.Argument(metavar="[TARGET]...", help="Module names or .py files.", show_default=False)
]
Config = Annotated[
    Path | None, typer.Option("--config", envvar="A2A_TEMPORAL_CONFIG", metavar="FILE", help="The settings, in TOML.")
]
TaskQueue = Annotated[str | None, typer.Option("--task-queue", metavar="NAME", help="Overrides task_queue.")]
Remotes = Annotated[
    list[str] | None, typer.Option("--remote", metavar="NAME=URL", help="An agent that workflows may call.")
]
Proxies = Annotated[
    list[str] | None, typer.Option("--proxy", metavar="NAME=URL", help="A remote agent to serve as a durable one.")
]
Host = Annotated[str, typer.Option("--host", metavar="ADDRESS", help="Where the bridge listens.")]
Port = Annotated[int, typer.Option("--port", min=0, max=65535, metavar="PORT", help="0 picks a free one.")]
AllowAnonymous = Annotated[
    bool, typer.Option("--allow-anonymous", help="Listen beyond loopback although no callers are configured.")
]
LogLevel = Annotated[Level, typer.Option("--log-level", case_sensitive=False, help="The least that is logged.")]
LogFormat = Annotated[Format, typer.Option("--log-format", case_sensitive=False, help="json: one object a line.")]


def settings_from(
    config: Path | None,
    task_queue: str | None = None,
    remotes: Sequence[str] | None = None,
    proxies: Sequence[str] | None = None,
) -> "Settings":
    from ...settings import Settings
    from ...settings.loading import load_settings

    overrides: dict[str, Any] = {"remotes": _urls("--remote", remotes), "proxies": _urls("--proxy", proxies)}
    if task_queue is not None:
        overrides["task_queue"] = task_queue
    settings = load_settings(Settings, config, overrides)
    if not settings.task_queue.strip():
        raise CommandError("The task queue's name is empty.")
    return settings


def _urls(option: str, pairs: Sequence[str] | None) -> dict[str, dict[str, str]]:
    tables: dict[str, dict[str, str]] = {}
    for pair in pairs or ():
        name, _, url = (part.strip() for part in pair.partition("="))
        if not name or not url or "/" in name:  # Not quoted: an address may hold a key.
            raise CommandError(f"{option} takes NAME=URL, such as {option} fraud=http://127.0.0.1:9001")
        if name in tables:
            raise CommandError(f"{option} names {name} twice.")
        tables[name] = {"url": url}
    return tables
