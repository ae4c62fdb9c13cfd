"""Counts and logs the outcomes of posts to webhooks."""

import logging

from prometheus_client import Counter

from ..contracts import names

logger = logging.getLogger("a2a_temporal.webhooks")

_POSTS = Counter("a2a_webhook_posts", "Posts to webhooks.", ["webhook", "outcome"])
_GIVEN_UP = Counter("a2a_webhooks_given_up", "Webhooks that failed for all of push.retry_for.", ["webhook"])


def delivered(webhook_id: str) -> None:
    _POSTS.labels(_owner(webhook_id), "delivered").inc()


def failed(task_id: str, webhook_id: str, reason: str) -> None:
    _POSTS.labels(_owner(webhook_id), "failed").inc()
    logger.warning(
        "Task %s: a post to webhook %s failed: %s", task_id, webhook_id, reason, extra=_fields(task_id, webhook_id)
    )


def gave_up(task_id: str, webhook_id: str, reason: str | None) -> None:
    _GIVEN_UP.labels(_owner(webhook_id)).inc()
    logger.error("Task %s: webhook %s is given up: %s", task_id, webhook_id, reason, extra=_fields(task_id, webhook_id))


def _owner(webhook_id: str) -> str:
    return "team" if webhook_id == names.TEAM_WEBHOOK else "caller"


def _fields(task_id: str, webhook_id: str) -> dict[str, str]:
    return {"task_id": task_id, "webhook": webhook_id}
