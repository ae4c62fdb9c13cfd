import re
import subprocess
import sys

from tests.support.paths import ROOT


def test_the_tests_in_the_manual_pass_in_a_project_of_their_own(tmp_path):
    files = re.findall(r"```python\n# (\w+\.py)\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.DOTALL)
    for name, code in files:
        with (tmp_path / name).open("a") as file:
            file.write(code)
    (tmp_path / "expenses.py").write_text((ROOT / "examples/expenses.py").read_text())
    (tmp_path / "trips.py").write_text((ROOT / "examples/trips.py").read_text())
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    tests = sum(code.count("def test_") for _, code in files)
    assert tests and f"{tests} passed" in done.stdout, done.stdout + done.stderr
