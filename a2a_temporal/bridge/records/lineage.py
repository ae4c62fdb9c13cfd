"""Walks the links of a task: the tasks that it names, those that it delegated, and those that name it."""

import asyncio
import time
from dataclasses import dataclass

from ...history.stand_in import Unreadable
from ...history.visibility.calls import ListsBusy
from ...history.visibility.finder import Found
from ...history.visibility.listing import TaskQuery
from ...journal.callers import Caller
from ...journal.fold import Task
from ...journal.records.lineage import LineageNode
from ..bridge import Bridge
from ..tasks.listing import read_page

MAX_NODES = 100
MAX_DEPTH = 20


@dataclass
class _Step:
    """A task whose links are still to be followed, and the ids on the way to it."""

    node: LineageNode
    task: Task
    path: list[str]


async def lineage(bridge: Bridge, caller: Caller, task: Task, *, late_by: float = 0) -> LineageNode:
    """Nearest links first. It goes on upward from a parent and downward from a dependent, and never to siblings.

    Dependents are found through visibility. A list of them that is up to `late_by` seconds old will do.
    """
    walk = _Walk(bridge, caller, late_by)
    root = LineageNode(id=task.id, agent=task.origin.agent, state=task.state)
    walk.seen.add(task.id)
    level = [_Step(root, task, [task.id])]
    while level:
        # All at once, so that a whole level takes one list call.
        dependents = await asyncio.gather(*map(walk.list_dependents, level))
        level = [
            onward for step, listed in zip(level, dependents, strict=True) for onward in await walk.follow(step, listed)
        ]
    return root


class _Walk:
    """One caller's walk, with the tasks that it has seen and the room that is left."""

    def __init__(self, bridge: Bridge, caller: Caller, late_by: float) -> None:
        self.seen: set[str] = set()
        self._gateway = bridge.gateway
        self._agents = list(bridge.handlers)
        self._caller = caller
        self._room = MAX_NODES
        self._asked_at = time.monotonic()
        self._late_by = late_by

    async def list_dependents(self, step: _Step) -> Found | None:
        """None if they are not known. A task's page is worth having without them."""
        if self._room <= 0 or len(step.path) > MAX_DEPTH:
            return None
        if step.node.relation not in (None, "dependent"):
            return Found([], 0)
        await self._gateway.prepare()
        try:
            async with self._gateway.reaching_temporal():
                return await self._gateway.finder.find(
                    self._search(step), MAX_NODES + 1, self._asked_at - self._late_by
                )
        except ListsBusy:
            return None

    async def follow(self, step: _Step, dependents: Found | None) -> list[_Step]:
        """Fills in the step's links, and gives those that lead on."""
        node = step.node
        if self._room <= 0 or len(step.path) > MAX_DEPTH:
            node.truncated = True
            return []
        links, more = await self._links(step, dependents)
        node.truncated = True if more or len(links) > self._room else None
        # A delegated task may name its delegator as a parent. That is one link, not two.
        node.links = [link for link in links[: self._room] if link.id not in step.path[-2:]]
        self._room -= len(node.links)
        onward = []
        for link in node.links:
            found = (
                await self._gateway.look_up(self._caller, link.id, self._agents, self._asked_at) if link.id else None
            )
            if isinstance(found, Unreadable):
                link.agent, link.state, link.unreadable = found.agent, found.indexed.state, found.error.reason
            elif found:
                task = found.task
                link.agent, link.state = task.origin.agent, task.state
                if task.id in self.seen:
                    link.repeated = True
                else:
                    self.seen.add(task.id)
                    onward.append(_Step(link, task, [*step.path, task.id]))
        return onward

    async def _links(self, step: _Step, listed: Found | None) -> tuple[list[LineageNode], bool]:
        """The links that lead on from one task, and whether it may have more dependents."""
        task = step.task
        links = []
        if step.node.relation in (None, "parent"):
            links += [LineageNode(id=parent, relation="parent") for parent in task.origin.parents]
        links += [
            LineageNode(id=call.task_id, relation="delegation", remote=call.remote, state=call.state)
            for call in task.delegations.values()
        ]
        if listed is None:
            return links, True
        page = await read_page(self._gateway, self._search(step), listed, self._room, self._asked_at)
        delegated = {call.task_id for call in task.delegations.values()}
        dependents: list[Task | Unreadable] = [
            *sorted(page.readable, key=lambda other: other.created),
            *page.unreadable,
        ]
        links += [LineageNode(id=other.id, relation="dependent") for other in dependents if other.id not in delegated]
        return links, bool(page.next_token)

    def _search(self, step: _Step) -> TaskQuery:
        return TaskQuery(caller=self._caller, agents=self._agents, parent=step.task.id)
