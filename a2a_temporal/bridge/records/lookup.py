"""Finds a task by its id alone, whichever of the bridge's agents it belongs to."""

from ...history.stream import TaskEventStream
from ...journal import access
from ...journal.callers import Caller
from ...journal.records.disclosure import DisclosedJournal, disclose
from ...protocol.errors import Cause, Refusal
from ..bridge import Bridge


async def find_task(bridge: Bridge, caller: Caller, task_id: str) -> TaskEventStream | None:
    """None alike for an unknown id, another bridge's agent, and a task that the caller may not see."""
    stream = await bridge.gateway.read(task_id)
    if stream and stream.task.origin.agent in bridge.handlers and access.may_read(caller, stream.task):
        return stream
    return None


async def open_task(bridge: Bridge, caller: Caller, task_id: str) -> TaskEventStream:
    if stream := await find_task(bridge, caller, task_id):
        return stream
    raise Refusal(Cause.TASK_NOT_FOUND, "Task not found.")


async def from_the_start(bridge: Bridge, stream: TaskEventStream) -> TaskEventStream:
    """With the runs before the last continue-as-new, as far as Temporal still has them."""
    if not stream.follower.base:
        return stream
    async with bridge.gateway.reaching_temporal():
        return await bridge.gateway.tasks.reaching_back(stream, 0)


async def journal_of(
    bridge: Bridge, caller: Caller, stream: TaskEventStream, *, whole: bool = True
) -> DisclosedJournal:
    follower = (await from_the_start(bridge, stream) if whole else stream).follower
    if not access.may_read(caller, follower.task):  # The question moved on to another role meanwhile.
        raise Refusal(Cause.TASK_NOT_FOUND, "Task not found.")
    return disclose(caller, follower.task, follower.entries, follower.base)
