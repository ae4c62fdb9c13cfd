"""The examples and tables of docs/remotes.md match the product."""

import re

import pytest

from a2a_temporal import A2APlugin
from a2a_temporal.settings import Settings
from a2a_temporal.settings.loading import load_settings
from a2a_temporal.settings.remotes import OAuth2, Proxy
from tests.support.checking import run
from tests.support.paths import ROOT
from tests.support.sites import CARD, card, skill

PAGE = (ROOT / "docs" / "remotes.md").read_text()


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    for name in ("FRAUD_TOKEN", "LEDGER_SECRET", "CLERK_KEY"):
        monkeypatch.setenv(name, "example")


def test_the_settings_examples_load(tmp_path):
    (tmp_path / "all.toml").write_text("\n".join(examples("toml")))
    settings = load_settings(Settings, tmp_path / "all.toml")
    assert (list(settings.remotes), list(settings.proxies)) == (["fraud", "ledger"], ["clerk"])


def test_the_python_example_runs():
    [example], names = examples("python"), {}
    exec(example, names)
    assert isinstance(names["plugin"], A2APlugin)


def test_every_setting_is_described():
    keys = {*Proxy.model_fields, *OAuth2.model_fields}
    assert {key for key in keys if not re.search(rf"`{key}`|^{key}(_env)? =", PAGE, re.MULTILINE)} == set()


async def test_check_prints_what_the_page_shows(site):
    site.pages[CARD] = card(site.url, name="Clerk", skills=[skill("shout")], capabilities={"streaming": True})
    command, shown = examples("console")[0].replace("http://127.0.0.1:9001", site.url).split("\n", 1)
    assert (await run(command.split()[-1])).output == shown
