from datetime import UTC, datetime

from a2a_temporal.contracts.conversations import MAX_MEMBERS, REACH, ContextIndex, ContextMember


def compacted(count, still_open):
    index = ContextIndex()
    for n in range(count):
        index.add(ContextMember(id=str(n), joined=datetime.now(UTC), ended=n not in still_open))
    index.compact()
    return [int(task_id) for task_id in index.tasks]


def test_an_index_keeps_what_an_open_or_a_new_task_could_read():
    assert compacted(1_000, {300}) == [*range(300 - REACH, 301), *range(1_000 - REACH, 1_000)]


def test_a_full_index_gives_up_ended_tasks_before_open_ones():
    still_open = set(range(0, 3_000, 2))
    kept = compacted(3_000, still_open)
    assert (len(kept), still_open - set(kept), kept[-1]) == (MAX_MEMBERS, set(), 2_999)
