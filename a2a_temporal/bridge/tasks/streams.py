"""One subscriber's way through a task's feed: a snapshot, then every change after it, in order."""

import asyncio

from ...history.stream import EventBatches, StreamEvent, TaskEventStream
from ...journal import access
from ...journal.callers import Caller
from ...journal.views import task_view
from ..gateway import TemporalGateway
from ..security.tokens import seconds_left

_AT_ONCE = 200


async def updates(
    gateway: TemporalGateway,
    stream: TaskEventStream,
    caller: Caller,
    *,
    since: int | None = None,
    until_asked: bool = False,
    history_length: int | None = None,
) -> EventBatches:
    """`since` is the snapshot's sequence, by default the present. `until_asked` also stops at a question or a stall."""
    task = stream.task
    full = access.operates(caller, task)

    def stops_at(question_id: str | None, stalled: bool) -> bool:
        # Only if that is still so: a replay passes questions that were answered long ago.
        waits = question_id is not None and task.question is not None and task.question.id == question_id
        return until_asked and (waits or (stalled and task.stalled))

    with gateway.tasks.hold(task.id, stream):
        if since is None or since >= task.sequence:
            snapshot, position = task, len(stream.changes())
        else:
            snapshot = stream.as_of(max(since, stream.earliest))
            position = stream.position_after(snapshot.sequence)
        final = snapshot.ended or stops_at(snapshot.question.id if snapshot.question else None, snapshot.stalled)
        view = task_view(snapshot, full=full, history_length=history_length)
        yield [StreamEvent(snapshot.sequence, {"task": view}, final)]
        while not final:
            if (left := seconds_left(caller)) is not None and left <= 0:
                return
            if position < len(stream.changes()):
                await asyncio.sleep(0)  # A reader that keeps up never makes a write wait, and others need their turn.
            elif not await gateway.follow(stream, lambda _, sent=position: len(stream.changes()) > sent, left):  # type: ignore[misc]
                return
            # An assignee may read only while the question is theirs.
            if not access.may_read(caller, task):
                return
            ready = []
            for change in stream.changes()[position : position + _AT_ONCE]:
                update = change.full if full else change.public
                if until_asked and stops_at(change.waits_on, change.stalled):
                    update = StreamEvent(update.sequence, update.event, final=True)
                ready.append(update)
                if final := update.final:
                    break
            position += len(ready)
            yield ready
