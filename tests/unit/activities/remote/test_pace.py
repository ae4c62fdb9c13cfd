"""The intervals of a call, by its age."""

import pytest

from a2a_temporal.activities.remote.following.pace import Pace, heartbeat_within

DAY = 86_400


def test_a_call_keeps_its_short_heartbeat_timeout_for_a_minute():
    assert Pace(59, longest=900).heartbeat_timeout == 10
    assert not Pace(59, longest=900).has_outgrown(heartbeat_within(10))
    assert Pace(60, longest=900).has_outgrown(heartbeat_within(10))


def test_no_interval_grows_past_the_setting_and_no_heartbeat_past_a_lease():
    old = Pace(3 * DAY, longest=120)
    assert (old.poll, old.batch, old.heartbeat) == (120, 120, 120)
    assert Pace(3 * DAY, longest=900, lease=45).heartbeat == 45


@pytest.mark.parametrize(("longest", "lease"), [(1, None), (8, None), (900, None), (900, 0.5), (900, 45), (DAY, None)])
def test_a_call_asks_for_a_new_timeout_only_a_few_times(longest, lease):
    timeout, asked = 10, 0
    for age in range(0, 30 * DAY, 50):
        pace = Pace(age, longest, lease)
        if pace.has_outgrown(heartbeat_within(timeout)):
            timeout, asked = pace.heartbeat_timeout, asked + 1
    assert asked <= 15
    assert heartbeat_within(timeout) == pytest.approx(pace.heartbeat)
