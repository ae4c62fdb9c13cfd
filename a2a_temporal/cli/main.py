"""The table of commands. Each module imports what is slow only when its command runs."""

import typer

from . import client
from .bridge import bridge
from .check import check
from .demo import demo
from .dev import dev
from .records.export import export
from .records.report import report
from .setup import setup
from .worker import worker

app = typer.Typer(
    help="Durable A2A agents: every task is a Temporal workflow.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for process in (demo, dev, worker, bridge, setup):
    app.command(rich_help_panel="Run")(process)
for command in (client.send, client.tasks, client.show, client.answer, client.cancel, client.escalate, check):
    app.command(rich_help_panel="Talk to a bridge")(command)
for record in (export, report):
    app.command(rich_help_panel="Show what happened")(record)


def main() -> None:
    app(prog_name="a2a-temporal")
