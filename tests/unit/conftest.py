"""Keeps the unit tier free of Temporal and of other processes."""

import subprocess

import pytest


@pytest.fixture(scope="session")
def temporal():
    """Replaces the fixture that `serve` and `processes` depend on."""
    pytest.fail("A unit test cannot use a Temporal server. Move it to tests/integration.")


@pytest.fixture(autouse=True)
def no_other_process(monkeypatch):
    def refuse(*arguments, **options):
        pytest.fail("A unit test cannot start a process. Move it to tests/integration or tests/system.")

    monkeypatch.setattr(subprocess.Popen, "__init__", refuse)
