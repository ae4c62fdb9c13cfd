"""The text of the manual's pages on the protocol and the extension."""

from tests.support.paths import ROOT

PROTOCOL, EXTENSION = [(ROOT / "docs" / f"{name}.md").read_text("utf-8") for name in ("protocol", "extension")]
