"""Starts the longest tests first, so that no run ends with one process still at work and the others idle."""

from pathlib import Path

LONGEST = [Path(__file__).parent / name for name in ("drill", "manual", "packaging", "test_upgrade.py")]


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not any(map(item.path.is_relative_to, LONGEST)))
