"""What becomes of posts to webhooks."""

import logging

from prometheus_client import Counter

from ..contracts import names

logger = logging.getLogger("a2a_temporal.webhooks")

_POSTS = Counter("a2a_webhook_posts", "Posts to webhooks.", ["webhook", "outcome"])
_GIVEN_UP = Counter("a2a_webhooks_given_up", "Webhooks that failed for all of push.retry_for.", ["webhook"])


def delivered(lane: str) -> None:
    _POSTS.labels(_whose(lane), "delivered").inc()


def failed(task_id: str, lane: str, reason: str) -> None:
    _POSTS.labels(_whose(lane), "failed").inc()
    logger.warning("Task %s: a post to webhook %s failed: %s", task_id, lane, reason, extra=_fields(task_id, lane))


def gave_up(task_id: str, lane: str, reason: str | None) -> None:
    _GIVEN_UP.labels(_whose(lane)).inc()
    logger.error("Task %s: webhook %s is given up: %s", task_id, lane, reason, extra=_fields(task_id, lane))


def _whose(lane: str) -> str:
    return "team" if lane == names.TEAM_WEBHOOK else "caller"


def _fields(task_id: str, lane: str) -> dict[str, str]:
    return {"task_id": task_id, "webhook": lane}
