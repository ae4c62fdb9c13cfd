"""What a task's outbox, the workflow that posts to its webhooks, knows and is told. This is a stored format."""

from pydantic import Field

from ..journal.model import JsonModel, Moment, Ordered
from ..journal.webhooks import Webhook
from ..protocol.errors import Cause, Refusal
from .signals import MAX_WEBHOOKS

_KEPT_KEYS = 50


class WebhookCursor(JsonModel):
    """How far one webhook has got."""

    after: int
    """It has been told everything up to this sequence."""
    set_at: int = 0
    """Of its webhook, as last seen. Another value means that the webhook was set again."""
    failures: int = 0
    failing_since: Moment | None = None
    retry_at: Moment | None = None
    error: str | None = None
    gave_up: bool = False

    def revive(self) -> None:
        self.failures, self.gave_up = 0, False
        self.failing_since = self.retry_at = self.error = None


class OutboxChange(JsonModel):
    """A change to the webhooks of a task that has ended, and whose journal therefore takes no more."""

    key: str
    ending: int
    """The sequence of the task's last entry."""
    journaled: Ordered[Webhook]
    set: Webhook | None = None
    delete: str | None = None


class OutboxState(JsonModel):
    """All of an outbox's state. It is kept in the memo too, where a bridge reads it without a worker."""

    task_id: str
    created: Moment
    """Of the task. A message that is sent again after its task expired gets the same id."""
    sequence: int = 0
    """The journal is known to reach this far."""
    lanes: dict[str, WebhookCursor] = Field(default_factory=dict)
    webhooks: Ordered[Webhook] | None = None
    """They replace the journal's, from the first change after the ending."""
    settled: list[str] = Field(default_factory=list)
    """The keys of the latest changes."""

    def take(self, change: OutboxChange) -> None:
        if change.key in self.settled:
            return
        self.settled = [*self.settled[-_KEPT_KEYS:], change.key]
        webhooks = self.webhooks = dict(change.journaled) if self.webhooks is None else self.webhooks
        if change.delete:
            webhooks.pop(change.delete, None)
            self.lanes.pop(change.delete, None)
        if webhook := change.set:
            check_room(webhooks, webhook)
            # Whoever registers just too late is still told how the task ended.
            webhooks[webhook.id] = webhook.replacing(webhooks.get(webhook.id), change.ending - 1)
            if lane := self.lanes.get(webhook.id):
                lane.revive()


def cursors_for(webhooks: dict[str, Webhook]) -> dict[str, WebhookCursor]:
    return {each.id: WebhookCursor(after=each.since, set_at=each.set_at) for each in webhooks.values()}


def check_room(webhooks: dict[str, Webhook], webhook: Webhook) -> None:
    if webhook.id not in webhooks and len(webhooks) >= MAX_WEBHOOKS:
        raise Refusal(Cause.INVALID_PARAMS, f"A task takes at most {MAX_WEBHOOKS} push notification configs.")


class SurveyResult(JsonModel):
    """What the outbox learns from the task's history. None of the task's content passes through the outbox's own."""

    sequence: int = 0
    ended: bool = False
    gone: bool = False
    """Temporal no longer retains the task."""
    linked: bool = False
    """The task's current run has a child that will pass on its close."""
    lanes: dict[str, WebhookCursor] = Field(default_factory=dict)
    """Each webhook's lane as it would begin."""


class PostInput(JsonModel):
    task_id: str
    lane: str
    after: int
    webhook: Webhook | None = None
    """Absent while the journal has the last word."""


class PostResult(JsonModel):
    after: int
    error: str | None = None
    """Why the next event did not arrive. It holds nothing from the URL or from the receiver's reply but its status."""
    retry_for: float = 0
    retry_after: float = 0
    gone: bool = False
    """The task or the webhook is."""
