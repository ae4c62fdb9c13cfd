import pytest

from benchmarks.drill.run import Plan, drill


@pytest.mark.needs("git")
async def test_a_short_drill_breaks_no_promise(tmp_path):
    verdict = await drill(Plan(tasks=24, kills=5, temporal_restarts=1, freezes=2, freeze_seconds=12), tmp_path)
    assert not any(verdict.faults.values()) and not verdict.crashes, verdict
    assert verdict.troubles["SIGKILL"] and verdict.troubles["restarts of Temporal"]
    assert verdict.troubles["frozen workers"] and verdict.troubles["frozen bridges"]
    assert verdict.outcomes["completed"] and verdict.outcomes["canceled"]
    assert verdict.votes["sent"] > verdict.votes["acknowledged"] > 0
    assert verdict.troubles["restarts for the upgrade"] == 8
    assert all(verdict.reached.values()), verdict.reached


async def test_without_dedupe_the_drill_finds_work_done_twice(tmp_path, temporal):
    """On a server that is already running, as `--temporal` gives it."""
    verdict = await drill(
        Plan(tasks=3, kills=0, temporal_restarts=0, freezes=0, dedupe=False, temporal=temporal), tmp_path
    )
    assert not verdict.crashes
    assert verdict.faults["tasks"] == verdict.faults["remote"]
    assert [job.rpartition("-")[2] for job in verdict.faults["tasks"]] == ["1"]
    assert not (tmp_path / "temporal").exists()
