import pytest
import typer

from a2a_temporal.cli.main import app
from tests.support.paths import ROOT

DOCS = ROOT / "docs"


def test_every_command_is_in_the_manual():
    page = (DOCS / "commands.md").read_text()
    assert [name for name in typer.main.get_command(app).commands if f"`{name}" not in page] == []


@pytest.mark.parametrize("name", ["dev", "worker", "bridge", "setup"])
def test_every_option_is_in_the_manual(name):
    page = (DOCS / "commands.md").read_text()
    options = [option for each in typer.main.get_command(app).commands[name].params for option in each.opts]
    assert [option for option in options if option.startswith("--") and f"`{option}" not in page] == []
