"""The bridge's `/metrics`: what Temporal counts for the whole cluster, and what this process has seen."""

import asyncio
import hmac
import math
import time
from collections.abc import Iterable

from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from ..contracts import names
from ..contracts.search_attributes import KEYWORDS
from ..history.listing import TaskQuery
from ..journal.callers import TEMPORAL
from ..protocol.errors import Cause, Refusal
from ..protocol.states import State
from .bridge import Bridge

_FRESH_SECONDS = 5  # However often the page is asked for, and by whom, Temporal is asked no more often than this.
_AT_ONCE = 4


class Metrics:
    """A Prometheus collector and its route. It asks Temporal nothing until it is scraped."""

    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._counts: list[Metric] = []
        self._counted_at = -math.inf
        self._counting = asyncio.Lock()

    async def serve(self, request: Request) -> Response:
        self._check_key(request)
        async with self._counting:
            if time.monotonic() - self._counted_at > _FRESH_SECONDS:
                self._counts = await self._count_all()
                self._counted_at = time.monotonic()
        return Response(generate_latest(self), media_type=CONTENT_TYPE_LATEST)

    def _check_key(self, request: Request) -> None:
        key = self._bridge.settings.metrics.api_key
        if not key:
            return
        scheme, _, credentials = request.headers.get("authorization", "").strip().partition(" ")
        given = [request.headers.get("x-api-key", ""), credentials if scheme.lower() == "bearer" else ""]
        if not any(hmac.compare_digest(each.strip().encode(), key.get_secret_value().encode()) for each in given):
            raise Refusal(Cause.UNAUTHENTICATED, "Send the key of metrics.api_key as 'Authorization: Bearer KEY'.")

    def collect(self) -> Iterable[Metric]:
        gateway = self._bridge.gateway
        yield from self._counts
        yield GaugeMetricFamily("a2a_temporal_up", "Whether Temporal gave the counts.", bool(self._counts))
        yield GaugeMetricFamily(
            "a2a_open_streams", "Event streams open on this bridge.", self._bridge.limiter.open_streams
        )
        yield GaugeMetricFamily("a2a_watched_tasks", "Tasks that this bridge follows.", gateway.tasks.watched)
        yield from REGISTRY.collect()  # With the metrics of any worker in this process.

    async def _count_all(self) -> list[Metric]:
        """Nothing if Temporal is down: a gap on a graph is true, and the last figure may not be."""
        gateway = self._bridge.gateway
        labels = [(agent, state) for agent in self._bridge.handlers for state in State]
        queries = [TaskQuery(caller=TEMPORAL, agents=[agent], state=state).query() for agent, state in labels]
        queue = names.side_queue_of(gateway.task_queue).replace("\\", "\\\\").replace("'", "\\'")
        outboxes = f"TaskQueue = '{queue}' AND {KEYWORDS.name} = "
        queries += [
            f"{outboxes}'{names.RETRYING_KEYWORD}' AND ExecutionStatus = 'Running'",
            f"{outboxes}'{names.DEAD_KEYWORD}' AND ExecutionStatus != 'ContinuedAsNew'",
        ]
        counts: list[int] = []
        try:
            await gateway.prepare()
            async with gateway.reaching_temporal():
                for start in range(0, len(queries), _AT_ONCE):
                    batch = map(gateway.client.count_workflows, queries[start : start + _AT_ONCE])
                    counts += [reply.count for reply in await asyncio.gather(*batch)]
        except Refusal:
            return []
        *by_state, retrying, dead = counts
        tasks = GaugeMetricFamily("a2a_tasks", "Tasks that Temporal retains, by state.", labels=["agent", "state"])
        for label_values, count in zip(labels, by_state, strict=True):
            tasks.add_metric(label_values, count)
        return [
            tasks,
            GaugeMetricFamily("a2a_webhook_backlog", "Tasks with events that wait for a failing webhook.", retrying),
            GaugeMetricFamily("a2a_webhooks_dead", "Tasks with a webhook that was given up.", dead),
        ]
