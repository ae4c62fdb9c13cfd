"""What the manual says of the commands and of encryption."""

import re
from pathlib import Path

import pytest
import typer
from temporalio.client import Client

from a2a_temporal import Settings
from a2a_temporal.cli.main import app
from a2a_temporal.cli.runtime.connecting import team_converter
from tests.support.rpc import said, state

from .agents import Strict

DOCS = Path(__file__).parents[2] / "docs"


def test_every_command_is_in_the_manual():
    page = (DOCS / "commands.md").read_text()
    assert [name for name in typer.main.get_command(app).commands if f"`{name}" not in page] == []


@pytest.mark.parametrize("name", ["dev", "worker", "bridge", "setup"])
def test_every_option_is_in_the_manual(name):
    page = (DOCS / "commands.md").read_text()
    options = [option for each in typer.main.get_command(app).commands[name].params for option in each.opts]
    assert [option for option in options if option.startswith("--") and f"`{option}" not in page] == []


async def test_the_manuals_converter_keeps_even_a_rejection_out_of_the_history(
    serve, rpc, temporal, tmp_path, monkeypatch
):
    package = tmp_path / "billing"
    package.mkdir()
    example = re.search(r"```python\n(# billing/encryption.py.*?)```", (DOCS / "operating.md").read_text(), re.DOTALL)
    (package / "encryption.py").write_text(example[1])
    (package / "codec.py").write_text("from tests.ops.agents import Reversing as Codec")
    monkeypatch.syspath_prepend(tmp_path)
    converter = await team_converter(Settings(data_converter="billing.encryption:converter"))
    served = await serve(Strict, data_converter=converter)

    task = await rpc(served.url).send("confidential")

    assert (state(task), said(task)) == ("rejected", "Not confidential.")
    handle = (await Client.connect(temporal)).get_workflow_handle(task["id"])
    stored = b"".join([event.SerializeToString() async for event in handle.fetch_history_events(wait_new_event=True)])
    assert b"confidential"[::-1] in stored
    assert b"confidential" not in stored
