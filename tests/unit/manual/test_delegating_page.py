from a2a_temporal.workflows.api.remote_agent import CallArguments
from tests.support.paths import ROOT

PAGE = (ROOT / "docs" / "delegating.md").read_text()


def test_every_option_is_described():
    assert {name for name in CallArguments.__annotations__ if f"| `{name}` |" not in PAGE} == set()
