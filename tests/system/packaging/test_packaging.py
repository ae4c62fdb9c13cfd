"""The distribution, installed outside the checkout, and the demo that it runs."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import uv
from typer.testing import CliRunner

from a2a_temporal.cli.demo import story as demonstration
from a2a_temporal.cli.main import app
from tests.support.paths import ROOT

UV = uv.find_uv_bin()


def run(folder, *command, **variables):
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(command, cwd=folder, env=env | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_of(package):
    return {path.relative_to(package) for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    run(ROOT, UV, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {f"a2a_temporal/{path}" for path in files_of(ROOT / "a2a_temporal")} <= set(names)
    assert "a2a_temporal/py.typed" in names
    assert any(name.endswith("/LICENSE") for name in names)

    run(tmp_path, UV, "venv", "--python", sys.executable, ".venv")
    run(tmp_path, UV, "pip", "install", "--constraint", ROOT / "constraints.txt", f"{wheel}[dev-server]")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    # The user's own configuration must not reach the demo's processes.
    theirs = {"TEMPORAL_NAMESPACE": "production", "A2A_TEMPORAL_DEFAULT_AGENT": "theirs"}
    said = run(scratch, tmp_path / ".venv" / "bin" / "a2a-temporal", "demo", TMPDIR=str(scratch), **theirs)

    assert "kill -9" in said
    assert "ok      one remote task (the fraud agent lists 1)" in said
    assert "ok      one payment (the ledger has 1)" in said
    assert list(scratch.iterdir()) == []
    pids = [int(part.partition(")")[0]) for part in said.split("(pid ")[1:]]
    assert len(set(pids)) == 4
    assert not any(map(is_running, pids))


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.needs("git")
def test_it_installs_from_a_git_url(tmp_path):
    repository = tmp_path / "repository"
    shutil.copytree(ROOT / "a2a_temporal", repository / "a2a_temporal")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], ["commit", "--message", "Test"]):
        run(repository, *git, *command)

    run(tmp_path, UV, "venv", "--python", sys.executable, ".venv")
    run(tmp_path, UV, "pip", "install", "--constraint", ROOT / "constraints.txt", f"git+{repository.as_uri()}")

    assert "demo" in run(tmp_path, tmp_path / ".venv" / "bin" / "a2a-temporal", "--help")
    [installed] = tmp_path.glob(".venv/lib/*/site-packages/a2a_temporal")
    assert files_of(installed) == files_of(ROOT / "a2a_temporal")


def test_the_demo_fails_when_an_agent_pays_twice(tmp_path, monkeypatch):
    honest = (ROOT / "a2a_temporal" / "example" / "expenses.py").read_text()
    payment = "        print(claim.model_dump_json(), file=ledger)\n"
    # It does not wait for the verdict either, which spares this test the dead worker's heartbeat timeout.
    call = 'risk = await RemoteAgent("fraud").call(claim, returns=Risk)'
    hasty = '(await RemoteAgent("fraud").start(claim)).detach(); risk = Risk(score=0)'
    (tmp_path / "careless.py").write_text(honest.replace(payment, payment * 2).replace(call, hasty))
    monkeypatch.setattr(demonstration, "TARGET", str(tmp_path / "careless.py"))

    result = CliRunner().invoke(app, ["demo"], catch_exceptions=False)

    assert result.exit_code == 1
    assert "FAILED  one payment (the ledger has 2)" in result.stdout
    assert result.stdout.count("FAILED") == 1
