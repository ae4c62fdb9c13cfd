"""What the manual says of the commands and of encryption."""

import re

from temporalio.client import Client

from a2a_temporal import Settings
from a2a_temporal.cli.runtime.connecting import team_converter
from tests.support.agents.processes import Strict
from tests.support.paths import ROOT
from tests.support.rpc import said, state

DOCS = ROOT / "docs"


async def test_the_manuals_converter_keeps_even_a_rejection_out_of_the_history(
    serve, rpc, temporal, tmp_path, monkeypatch
):
    package = tmp_path / "billing"
    package.mkdir()
    example = re.search(r"```python\n(# billing/encryption.py.*?)```", (DOCS / "operating.md").read_text(), re.DOTALL)
    (package / "encryption.py").write_text(example[1])
    (package / "codec.py").write_text("from tests.support.agents.processes import Reversing as Codec")
    monkeypatch.syspath_prepend(tmp_path)
    converter = await team_converter(Settings(data_converter="billing.encryption:converter"))
    served = await serve(Strict, data_converter=converter)

    task = await rpc(served.url).send("confidential")

    assert (state(task), said(task)) == ("rejected", "Not confidential.")
    handle = (await Client.connect(temporal)).get_workflow_handle(task["id"])
    stored = b"".join([event.SerializeToString() async for event in handle.fetch_history_events(wait_new_event=True)])
    assert b"confidential"[::-1] in stored
    assert b"confidential" not in stored
