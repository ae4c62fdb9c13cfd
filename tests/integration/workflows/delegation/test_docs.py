"""The examples and tables of docs/delegating.md match the product."""

import importlib
import re

import pytest

from tests.support.paths import ROOT

PAGE = (ROOT / "docs" / "delegating.md").read_text()


@pytest.fixture
def examples(tmp_path, monkeypatch):
    screen, book, test = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    (tmp_path / "delegating_workflows.py").write_text(f"{screen}\n{book}")
    monkeypatch.syspath_prepend(tmp_path)
    names = dict(vars(importlib.reload(importlib.import_module("delegating_workflows"))))
    exec(test, names)
    return names


async def test_the_example_test_passes(examples, temporal):
    await examples["test_a_lost_reply_starts_no_second_check"](temporal)


async def test_the_booking_example_answers_each_question(examples, desk, scripted):
    async def hotel(task):
        answers = [await task.ask(question) for question in ("How many nights?", "Which floor?")]
        return ", ".join([task.text, *(each["parts"][0]["text"] for each in answers)])

    caller = await desk(hotels=await scripted(hotel), workflows=[examples["Book"]])
    assert await caller.run(examples["Book"], "Oslo") == "A room in Oslo, two, no preference"
