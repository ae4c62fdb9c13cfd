import re

from a2a_temporal.settings.push import Push
from tests.support.paths import ROOT

PAGE = (ROOT / "docs" / "webhooks.md").read_text()


def test_every_setting_is_documented():
    assert set(re.findall(r"^\| `push\.(\w+)", PAGE, re.MULTILINE)) == set(Push.model_fields)
