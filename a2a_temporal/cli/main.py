"""The table of commands. Each module imports what is slow only when its command runs."""

import typer

from . import client

app = typer.Typer(
    help="Durable A2A agents: every task is a Temporal workflow.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (client.send, client.tasks, client.show, client.answer, client.cancel, client.escalate):
    app.command(rich_help_panel="Talk to a bridge")(command)


def main() -> None:
    app(prog_name="a2a-temporal")
