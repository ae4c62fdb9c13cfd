"""The bridge's `/metrics`: what Temporal counts for the whole cluster, and what this process has seen."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Sequence

from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from starlette.requests import Request
from starlette.responses import Response

from ..contracts import names
from ..contracts.names import side_queue_of
from ..contracts.search_attributes import KEYWORDS
from ..history.listing import TaskQuery
from ..journal.callers import TEMPORAL
from ..protocol.errors import Refusal
from ..protocol.states import State
from .gateway import TemporalGateway

_FRESH_SECONDS = 5  # However often the page is asked for, and by whom, Temporal is asked no more often than this.
_AT_ONCE = 4


class Metrics:
    """Does nothing until it is scraped."""

    def __init__(self, gateway: TemporalGateway, agents: Sequence[str], open_streams: Callable[[], int]) -> None:
        self._gateway, self._agents, self._open_streams = gateway, agents, open_streams
        self._counts: list[Metric] = []
        self._counted = -math.inf
        self._counting = asyncio.Lock()

    async def serve(self, request: Request) -> Response:
        async with self._counting:
            if time.monotonic() - self._counted > _FRESH_SECONDS:
                self._counts = await self._count_all()
                self._counted = time.monotonic()
        return Response(generate_latest(self), media_type=CONTENT_TYPE_LATEST)

    def collect(self) -> Iterable[Metric]:
        yield from self._counts
        yield GaugeMetricFamily("a2a_temporal_up", "Whether Temporal gave the counts.", bool(self._counts))
        yield GaugeMetricFamily("a2a_open_streams", "Event streams open on this bridge.", self._open_streams())
        yield GaugeMetricFamily("a2a_watched_tasks", "Tasks that this bridge follows.", self._gateway.tasks.watched)
        yield from REGISTRY.collect()  # With the metrics of any worker in this process.

    async def _count_all(self) -> list[Metric]:
        """Nothing if Temporal is down: a gap on a graph is true, and the last figure may not be."""
        labels = [(agent, state) for agent in self._agents for state in State]
        queries = [TaskQuery(caller=TEMPORAL, agents=[agent], state=state).query() for agent, state in labels]
        queue = side_queue_of(self._gateway.task_queue).replace("\\", "\\\\").replace("'", "\\'")
        outboxes = f"TaskQueue = '{queue}' AND {KEYWORDS.name} = "
        queries += [
            f"{outboxes}'{names.RETRYING_KEYWORD}' AND ExecutionStatus = 'Running'",
            f"{outboxes}'{names.DEAD_KEYWORD}' AND ExecutionStatus != 'ContinuedAsNew'",
        ]
        try:
            await self._gateway.prepare()
            async with self._gateway.reaching_temporal():
                *by_state, retrying, dead = await self._count_each(queries)
        except Refusal:
            return []
        tasks = GaugeMetricFamily("a2a_tasks", "Tasks that Temporal retains, by state.", labels=["agent", "state"])
        for each, count in zip(labels, by_state, strict=True):
            tasks.add_metric(each, count)
        return [
            tasks,
            GaugeMetricFamily("a2a_webhook_backlog", "Tasks with events that wait for a failing webhook.", retrying),
            GaugeMetricFamily("a2a_webhooks_dead", "Tasks with a webhook that was given up.", dead),
        ]

    async def _count_each(self, queries: Sequence[str]) -> list[int]:
        counts: list[int] = []
        for start in range(0, len(queries), _AT_ONCE):
            some = await asyncio.gather(*map(self._gateway.client.count_workflows, queries[start : start + _AT_ONCE]))
            counts += [each.count for each in some]
        return counts
