"""Where the checkout is, for the tests that read its manual, examples and packaging."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
