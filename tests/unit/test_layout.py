"""What a newcomer relies on when they open the source. import-linter holds the direction of imports."""

import ast
import re
from collections import Counter
from pathlib import Path

import a2a_temporal

SOURCE = Path(a2a_temporal.__file__).parent
ROOT = SOURCE.parent
FILES = sorted(SOURCE.rglob("*.py"))


def test_no_folder_has_much_more_than_a_dozen_files():
    counts = Counter(file.parent.relative_to(ROOT) for file in FILES if file.name != "__init__.py")
    assert {folder: count for folder, count in counts.items() if count > 14} == {}


def test_every_module_and_class_says_what_it_is_for():
    silent = [
        f"{file.relative_to(ROOT)} {getattr(node, 'name', '')}"
        for file in FILES
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Module | ast.ClassDef) and not ast.get_docstring(node)
    ]
    assert silent == []


def test_the_files_that_the_guides_for_contributors_name_exist():
    text = (ROOT / "CONTRIBUTING.md").read_text() + (ROOT / "docs/architecture.md").read_text()
    named = re.findall(r"`(\w+/[\w/]+\.(?:py|md|txt))`", text)
    assert len(named) > 10
    assert [name for name in named if not (SOURCE / name).exists() and not (ROOT / name).exists()] == []
