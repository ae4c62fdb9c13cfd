"""Finds a task by its id alone, whichever of the bridge's agents it belongs to."""

from ...history.stream import Feed
from ...journal import access
from ...journal.callers import Caller
from ...journal.records.disclosure import Journal, disclose
from ...protocol.errors import Cause, Refusal
from ..bridge import Bridge


async def find_task(bridge: Bridge, caller: Caller, task_id: str) -> Feed | None:
    """None alike for an unknown id, another bridge's agent, and a task that the caller may not see."""
    feed = await bridge.engine.read(task_id)
    if feed and feed.tail.task.terms.agent in bridge.handlers and access.may_read(caller, feed.tail.task):
        return feed
    return None


async def open_task(bridge: Bridge, caller: Caller, task_id: str) -> Feed:
    if feed := await find_task(bridge, caller, task_id):
        return feed
    raise Refusal(Cause.TASK_NOT_FOUND, "Task not found.")


async def from_the_start(bridge: Bridge, feed: Feed) -> Feed:
    """With the runs before the last continue-as-new, as far as Temporal still has them."""
    if not feed.tail.base:
        return feed
    async with bridge.engine.reaching_temporal():
        return await bridge.engine.tasks.reaching_back(feed, 0)


async def journal_of(bridge: Bridge, caller: Caller, feed: Feed, *, whole: bool = True) -> Journal:
    tail = (await from_the_start(bridge, feed) if whole else feed).tail
    if not access.may_read(caller, tail.task):  # The question moved on to another role meanwhile.
        raise Refusal(Cause.TASK_NOT_FOUND, "Task not found.")
    return disclose(caller, tail.task, tail.entries, tail.base)
