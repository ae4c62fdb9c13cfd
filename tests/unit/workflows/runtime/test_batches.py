from a2a_temporal import Settings
from a2a_temporal.contracts.limits import batch_seconds
from a2a_temporal.contracts.publishing import stream_pause


def test_batches_widen_so_that_constant_chatter_takes_a_day_to_reach_the_limit():
    events_a_batch = 6
    assert sum(map(batch_seconds, range(0, Settings().max_history_events, events_a_batch))) > 24 * 3600


def test_a_stream_of_twenty_seconds_starts_promptly_and_takes_few_batches():
    ages = [0.0]
    while ages[-1] < 20:
        ages.append(ages[-1] + stream_pause(ages[-1]))
    assert ages[3] < 0.31
    assert len(ages) <= 55  # Two Actions each.
