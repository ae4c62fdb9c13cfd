from a2a_temporal import Settings
from a2a_temporal.contracts.limits import batch_seconds


def test_batches_widen_so_that_constant_chatter_takes_a_day_to_reach_the_limit():
    events_a_batch = 6
    assert sum(map(batch_seconds, range(0, Settings().max_history_events, events_a_batch))) > 24 * 3600
