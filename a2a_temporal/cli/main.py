"""The table of commands. Each module imports what is slow only when its command runs."""

import typer

from .commands.bridge import bridge
from .commands.check import check
from .commands.demo import demo
from .commands.dev import dev
from .commands.export import export
from .commands.report import report
from .commands.sending import answer, send
from .commands.setup import setup
from .commands.steering import cancel, escalate
from .commands.viewing import show, tasks
from .commands.worker import worker

app = typer.Typer(
    help="Durable A2A agents: every task is a Temporal workflow.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for process in (demo, dev, worker, bridge, setup):
    app.command(rich_help_panel="Run")(process)
for command in (send, tasks, show, answer, cancel, escalate, check):
    app.command(rich_help_panel="Talk to a bridge")(command)
for record in (export, report):
    app.command(rich_help_panel="Show what happened")(record)


def main() -> None:
    app(prog_name="a2a-temporal")
