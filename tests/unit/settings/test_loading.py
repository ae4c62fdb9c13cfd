"""The settings file and the environment."""

import os
import re
from pathlib import Path

import pytest

from a2a_temporal.imports import BrokenPath, load
from a2a_temporal.settings import Settings
from a2a_temporal.settings.loading import SettingsError
from tests.support.paths import ROOT

DOCS = ROOT / "docs"
SECRET = "hunter2-hunter2"
FILE = f"""\
task_queue = "dépenses"

[callers.shop]
api_key = "{SECRET}"
roles = ["buyers"]

[remotes.Fraud-Check]
url = "https://fraud.example"
"""


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("A2A_TEMPORAL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def saved(tmp_path):
    def save(text=FILE, encoding="utf-8"):
        path = tmp_path / "settings.toml"
        path.write_bytes(text.encode(encoding))
        return path

    return save


def refusal(path=None):
    with pytest.raises(SettingsError) as caught:
        Settings.load(path)
    assert SECRET not in str(caught.value)
    assert caught.value.__cause__ is None
    return str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(saved, encoding, newline):
    settings = Settings.load(saved(FILE.replace("\n", newline), encoding))
    assert settings.task_queue == "dépenses"
    assert settings.callers["shop"].api_key.get_secret_value() == SECRET


@pytest.mark.parametrize(
    ("text", "encoding"), [(FILE, "utf-16"), (FILE, "cp1252"), ('task_queue = "a"\n', "utf-16-le")]
)
def test_another_encoding_is_named_as_the_cause(saved, text, encoding):
    assert "Save it as UTF-8" in refusal(saved(text, encoding))


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        (f"secret_key = \u201c{SECRET}\u201d", "curly quotes"),
        (f'secret_key\u00a0= "{SECRET}"', "no-break"),
        (r'blob_store.folder = "C:\Users\me"', "single quotes"),
        (f"secret_key = {SECRET}", "goes in quotes"),
        ("```toml", "Remove the ``` lines"),
    ],
)
def test_broken_toml_is_located_and_explained_but_not_quoted(saved, line, hint):
    message = refusal(saved(f"# settings\n{line}\n"))
    assert "line 2" in message
    assert hint in message


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('taskqueue = "a"', "taskqueue: unknown key. Did you mean task_queue?"),
        (f'[callers.shop]\napikey = "{SECRET}"', "callers.shop.apikey: unknown key. Did you mean api_key?"),
        ('[blob_store]\nfolders = "a"', "blob_store.folders: unknown key. Did you mean folder?"),
        ('[push]\ntask_queue = "a"', "move it above the first [table]"),
        (f'[callers]\nshop = "{SECRET}"', "callers.shop: must be a table"),
        (f'secret_key = ["{SECRET}"]', "secret_key: "),
        ('[callers.shop]\napi_key_env = "NOT_SET_HERE"', "NOT_SET_HERE, which is not set"),
        (f'[callers.shop]\napi_key_env = "{SECRET}"', "callers.shop: api_key_env"),
        ('[blob_store]\nfolder = "a"\ns3_bucket = "b"', "give one of folder, s3_bucket and gcs_bucket"),
        ('[blob_store]\ns3_bucket = "s3://b/path"', "with no path"),
        ('[blob_store]\nfolder = "a"\nthreshold = 3_000_000', "blob_store.threshold"),
    ],
)
def test_a_mistake_is_named_by_its_key(saved, text, said):
    assert said in refusal(saved(text))


def test_a_missing_file_is_an_error(tmp_path):
    assert "absent.toml cannot be read" in refusal(tmp_path / "absent.toml")


def test_the_environment_overrides_the_file_key_by_key(saved, monkeypatch):
    monkeypatch.setenv("A2A_TEMPORAL_MAX_BLOCKING_WAIT", "5")
    monkeypatch.setenv("A2A_TEMPORAL_TASK_QUEUE", "")
    monkeypatch.setenv("A2A_TEMPORAL_CALLERS__SHOP__ROLES", '["managers"]')
    monkeypatch.setenv("A2A_TEMPORAL_CALLERS__OPS__API_KEY", "12345")
    monkeypatch.setenv("A2A_TEMPORAL_REMOTES__FRAUD_CHECK__BEARER_TOKEN", "token")
    settings = Settings.load(saved())
    assert (settings.max_blocking_wait, settings.task_queue) == (5, "dépenses")
    assert settings.callers["shop"].roles == ["managers"]
    assert {name: each.api_key.get_secret_value() for name, each in settings.callers.items()} == {
        "shop": SECRET,
        "ops": "12345",
    }
    assert list(settings.remotes) == ["Fraud-Check"]
    assert settings.remotes["Fraud-Check"].bearer_token.get_secret_value() == "token"


def test_a_secret_comes_from_the_variable_that_the_file_names_unless_overridden(saved, monkeypatch):
    path = saved('[callers.shop]\napi_key_env = "A2A_TEMPORAL_SHOP_KEY"')
    monkeypatch.setenv("A2A_TEMPORAL_SHOP_KEY", "named")
    assert Settings.load(path).callers["shop"].api_key.get_secret_value() == "named"
    monkeypatch.setenv("A2A_TEMPORAL_CALLERS__SHOP__API_KEY", "direct")
    assert Settings.load(path).callers["shop"].api_key.get_secret_value() == "direct"


@pytest.mark.parametrize("name", ["A2A_TEMPORAL_CALERS__SHOP__API_KEY", "A2A_TEMPORAL_PUSH__HOSTS"])
def test_a_misspelt_variable_is_an_error(monkeypatch, name):
    monkeypatch.setenv(name, SECRET)
    assert f"{name}: unknown key" in refusal()


def test_a_list_that_is_not_json_is_explained(monkeypatch):
    monkeypatch.setenv("A2A_TEMPORAL_PUSH__ALLOW_HOSTS", SECRET)
    assert "JSON" in refusal()


def test_variables_of_the_client_and_of_kubernetes_are_not_settings(monkeypatch):
    for name in ("URL", "KEY", "CONFIG", "PORT", "SERVICE_HOST", "BRIDGE_PORT_8000_TCP_ADDR", "BRIDGE_SERVICE_PORT"):
        monkeypatch.setenv(f"A2A_TEMPORAL_{name}", "anything")
    assert Settings.load() == Settings()


def test_the_manual_lists_every_top_level_key():
    page = (DOCS / "settings.md").read_text()
    assert [key for key in Settings.model_fields if not re.search(rf"\| `\[?{key}[`.\]]", page)] == []


@pytest.mark.parametrize("page", ["settings.md", "operating.md"])
def test_the_manuals_examples_load(saved, monkeypatch, page):
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert examples
    for text in examples:
        for variable in re.findall(r'_env = "(\w+)"', text):
            monkeypatch.setenv(variable, variable * 4)
        assert Settings.load(saved(text)) != Settings()


def test_a_path_gives_what_it_names():
    assert load("os.path:join") is os.path.join
    assert load("pathlib:Path.cwd") == Path.cwd


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("os.path.join", "module:name"),
        ("os:", "module:name"),
        ("no_such.module:name", "no module named no_such.module"),
        ("./codecs.py:make", "not a module's name"),
        ("os:nothing", "has no 'nothing'"),
    ],
)
def test_a_broken_path_is_named(path, said):
    with pytest.raises(BrokenPath, match=re.escape(said)) as caught:
        load(path)
    assert path in str(caught.value)


def test_a_missing_import_inside_the_module_is_not_blamed_on_the_path(tmp_path, monkeypatch):
    (tmp_path / "needs_more.py").write_text("import not_installed_anywhere")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match="not_installed_anywhere"):
        load("needs_more:name")
