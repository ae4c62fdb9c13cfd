"""The bridge's `/metrics`: what Temporal counts for the whole cluster, and what this process has seen."""

import asyncio
import contextlib
import hmac
import math
import time
from collections.abc import Iterable
from functools import partial

from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from ..contracts import names
from ..contracts.search_attributes import KEYWORDS
from ..history.visibility.calls import Asker
from ..history.visibility.listing import TaskQuery
from ..journal.callers import TEMPORAL
from ..protocol.errors import Cause, Refusal
from ..protocol.states import State
from .bridge import Bridge

_FRESH_SECONDS = 5  # However often the page is asked for, and by whom, Temporal is asked no more often than this.
_WAIT_SECONDS = 6  # Long enough to notice an outage, and within the ten that Prometheus gives a scrape.
_OLDEST_SECONDS = 300


class Metrics:
    """A Prometheus collector and its route. It asks Temporal nothing until it is scraped."""

    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._counts: list[Metric] = []
        self._counted_at = -math.inf
        self._due = -math.inf
        self._up = True
        self._counting: asyncio.Task[None] | None = None

    async def serve(self, request: Request) -> Response:
        self._check_key(request)
        if not self._counting or (self._counting.done() and time.monotonic() >= self._due):
            self._counting = asyncio.create_task(self._count())
        # Counting many large agents takes longer than a scrape may. It goes on, and the next scrape has its figures.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(self._counting), _WAIT_SECONDS)
        if time.monotonic() - self._counted_at > _OLDEST_SECONDS:
            self._counts = []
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
        yield GaugeMetricFamily("a2a_temporal_up", "0 if the latest count failed.", self._up)
        yield GaugeMetricFamily(
            "a2a_open_streams", "Event streams open on this bridge.", self._bridge.limiter.open_streams
        )
        yield GaugeMetricFamily("a2a_watched_tasks", "Tasks that this bridge follows.", gateway.tasks.watched)
        yield from REGISTRY.collect()  # With the metrics of any worker in this process.

    async def _count(self) -> None:
        """Nothing if Temporal is down: a gap on a graph is true, and the last figure may not be."""
        began = time.monotonic()
        try:
            await self._bridge.gateway.prepare()
            async with self._bridge.gateway.reaching_temporal():
                self._counts, self._up = await self._count_all(), True
        except Refusal:
            self._counts, self._up = [], False
        self._counted_at = time.monotonic()
        # A round that took long has used much of the budget, and leaves it alone for twice as long.
        pause = 2 * (self._counted_at - began) if self._up else 0
        self._due = self._counted_at + min(max(pause, _FRESH_SECONDS), 12 * _FRESH_SECONDS)

    async def _count_all(self) -> list[Metric]:
        gateway = self._bridge.gateway
        asker = Asker("metrics", time.monotonic())

        # One call lists all the agents that have few tasks. The others take a call for each state, one at a time.
        labels = [(agent, state) for agent in self._bridge.handlers for state in State]
        searches = [TaskQuery(caller=TEMPORAL, agents=[agent], state=state) for agent, state in labels]
        by_state = await gateway.finder.counts(searches, asker)
        queue = names.side_queue_of(gateway.task_queue).replace("\\", "\\\\").replace("'", "\\'")
        outboxes = f"TaskQueue = '{queue}' AND {KEYWORDS.name} = "
        count_outboxes = partial(gateway.finder.calls.count, asker=asker)
        retrying = await count_outboxes(f"{outboxes}'{names.RETRYING_KEYWORD}' AND ExecutionStatus = 'Running'")
        dead = await count_outboxes(f"{outboxes}'{names.DEAD_KEYWORD}' AND ExecutionStatus != 'ContinuedAsNew'")
        tasks = GaugeMetricFamily("a2a_tasks", "Tasks that Temporal retains, by state.", labels=["agent", "state"])
        for label_values, count in zip(labels, by_state, strict=True):
            tasks.add_metric(label_values, count)
        return [
            tasks,
            GaugeMetricFamily("a2a_webhook_backlog", "Tasks with events that wait for a failing webhook.", retrying),
            GaugeMetricFamily("a2a_webhooks_dead", "Tasks with a webhook that was given up.", dead),
        ]
