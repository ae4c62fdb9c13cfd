"""Walks the links of a task: the tasks that it names, those that it delegated, and those that name it."""

from collections import deque

from ...history.listing import TaskQuery
from ...history.stand_in import Unreadable
from ...journal.callers import Caller
from ...journal.fold import Task
from ...journal.records.lineage import LineageNode
from ..bridge import Bridge
from ..tasks.listing import page_of

MAX_NODES = 100
MAX_DEPTH = 20


async def lineage(bridge: Bridge, caller: Caller, task: Task) -> LineageNode:
    """Nearest links first. It goes on upward from a parent and downward from a dependent, and never to siblings."""
    root = LineageNode(id=task.id, agent=task.origin.agent, state=task.state)
    seen = {task.id}
    room = MAX_NODES
    waiting = deque([(root, task, [task.id])])
    while waiting:
        node, task, path = waiting.popleft()
        if room <= 0 or len(path) > MAX_DEPTH:
            node.truncated = True
            continue
        links, more = await _links(bridge, caller, node, task, room)
        node.truncated = True if more or len(links) > room else None
        # A delegated task may name its delegator as a parent. That is one link, not two.
        node.links = [link for link in links[:room] if link.id not in path[-2:]]
        room -= len(node.links)
        for link in node.links:
            stream = await bridge.gateway.look_up(caller, link.id, bridge.handlers) if link.id else None
            if not stream:
                continue
            if isinstance(stream, Unreadable):
                link.agent, link.state, link.unreadable = stream.agent, stream.indexed.state, stream.error.reason
                continue
            link.agent, link.state = stream.task.origin.agent, stream.task.state
            if stream.task.id in seen:
                link.repeated = True
            else:
                seen.add(stream.task.id)
                waiting.append((link, stream.task, [*path, stream.task.id]))
    return root


async def _links(
    bridge: Bridge, caller: Caller, node: LineageNode, task: Task, room: int
) -> tuple[list[LineageNode], bool]:
    """The links that lead on from one task, and whether it has more dependents than `room`."""
    links = []
    if node.relation in (None, "parent"):
        links += [LineageNode(id=parent, relation="parent") for parent in task.origin.parents]
    links += [
        LineageNode(id=call.task_id, relation="delegation", remote=call.remote, state=call.state)
        for call in task.delegations.values()
    ]
    if node.relation not in (None, "dependent"):
        return links, False
    page = await page_of(bridge.gateway, TaskQuery(caller=caller, agents=list(bridge.handlers), parent=task.id), room)
    delegated = {call.task_id for call in task.delegations.values()}
    dependents: list[Task | Unreadable] = [*sorted(page.readable, key=lambda other: other.created), *page.unreadable]
    links += [LineageNode(id=other.id, relation="dependent") for other in dependents if other.id not in delegated]
    return links, bool(page.next_token)
