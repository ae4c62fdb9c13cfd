"""The activities of an outbox."""

import time
from collections.abc import Callable
from contextlib import aclosing
from functools import cached_property, partial
from typing import Any

from temporalio import activity

from ...contracts import names
from ...contracts.outbox import PostInput, PostResult, SurveyResult, cursors_for
from ...history.cache import TaskCache
from ...history.events import NotATask
from ...history.stream import TaskEventStream
from ...history.unreadable import UnreadableTask
from ...journal.webhooks import LAPSED, Webhook
from ...settings import Settings
from ...telemetry import webhooks as telemetry
from ..heartbeats import heartbeating
from . import bodies
from .client import Undelivered, WebhookClient
from .guard import AddressGuard
from .sealing import Unsealable, WebhookTarget, key_digest, unseal

_BATCH_SECONDS = 1  # Then the cursor is recorded, and a webhook that was deleted or replaced is noticed.
_HEARTBEAT_SECONDS = 2


class WebhookActivities:
    """Reads a task for its outbox, and posts its events to one webhook."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._guard = AddressGuard(settings.push.allow_hosts)
        self.activities: list[Callable[..., Any]] = [self.survey, self.post]

    @cached_property
    def _tasks(self) -> TaskCache:
        return TaskCache(activity.client())

    @activity.defn(name=names.SURVEY_ACTIVITY)
    async def survey(self, task_id: str) -> Any:
        try:
            task = (await self._tasks.read(task_id)).task
        except NotATask:
            return SurveyResult(ended=True, gone=True).to_dict()
        except UnreadableTask as error:
            return (await self._survey_unreadable(task_id, error)).to_dict()
        found = SurveyResult(sequence=task.sequence, ended=task.ended, cursors=cursors_for(task.webhooks))
        if not task.ended:
            described = await activity.client().get_workflow_handle(task_id).describe()
            children = described.raw_description.pending_children
            found.linked = any(child.workflow_id.startswith(names.outbox_id(task_id)) for child in children)
        return found.to_dict()

    async def _survey_unreadable(self, task_id: str, error: UnreadableTask) -> SurveyResult:
        """The outbox looks again ever more rarely, until the task has been closed for all of `push.retry_for`."""
        closed = (await activity.client().get_workflow_handle(task_id).describe()).close_time
        too_late = closed is not None and time.time() - closed.timestamp() >= self._settings.push.retry_for
        return SurveyResult(ended=too_late, unreadable=error.message)

    @activity.defn(name=names.POST_ACTIVITY)
    async def post(self, request: Any) -> Any:
        """A receiver's fault is a result, not an error: the outbox decides when to try again, and when to stop."""
        post = PostInput.model_validate(request)
        posted = PostResult(after=post.after)
        try:
            with heartbeating(_HEARTBEAT_SECONDS):
                await self._post(post, posted)
        except NotATask:
            posted.gone = True
        except (Undelivered, Unsealable, UnreadableTask) as fault:
            final = isinstance(fault, Undelivered) and fault.final
            posted.error = str(fault)
            posted.retry_for = 0 if final else self._settings.push.retry_for
            if isinstance(fault, Undelivered):
                posted.retry_after = fault.retry_after
            telemetry.failed(post.task_id, post.webhook_id, posted.error)
        return posted.to_dict()

    async def _post(self, post: PostInput, posted: PostResult) -> None:
        stream = await self._tasks.read(post.task_id)
        if stream.earliest > max(post.after, 1):
            stream = await self._tasks.reaching_back(stream, max(post.after, 1))
        route = self._route(post, stream)
        if not route:
            posted.gone = True
            return
        receiver, write = route
        async with aclosing(receiver):
            until = time.monotonic() + _BATCH_SECONDS
            for sequence, body in bodies.bodies(stream, post.after, write):
                if body is not None:
                    await receiver.post(body, f"{post.task_id}:{sequence}")
                    telemetry.delivered(post.webhook_id)
                posted.after = max(posted.after, sequence)
                if body is not None and time.monotonic() > until:
                    return

    def _route(self, post: PostInput, stream: TaskEventStream) -> tuple[WebhookClient, bodies.Writer] | None:
        settings, push = self._settings, self._settings.push
        if post.webhook_id == names.TEAM_WEBHOOK:
            if not push.team:
                raise Undelivered("push.team is set on the bridge but not on this worker")
            token = push.team.bearer_token
            authorization = f"Bearer {token.get_secret_value()}" if token else None
            target = WebhookTarget(url=push.team.url.get_secret_value(), authorization=authorization)
            write = partial(bodies.for_team, settings.public_url)
            # The team chose this address itself, so it needs no guard.
            return WebhookClient(target, "application/json", push.timeout, None), write
        webhook = post.webhook or stream.task.webhooks.get(post.webhook_id)
        if not webhook:
            return None
        target = unseal(settings.secret_key, webhook)
        webhook = self._as_still_entitled(webhook, target, stream.task.origin.caller.tenant)
        media_type = "application/a2a+json" if webhook.dialect == "1.0" else "application/json"
        return WebhookClient(target, media_type, push.timeout, self._guard), partial(bodies.for_caller, webhook)

    def _as_still_entitled(self, webhook: Webhook, target: WebhookTarget, tenant: str) -> Webhook:
        """The webhook with the roles that its owner has kept. Raises `Undelivered` if their access may have ended."""
        settings = self._settings
        lapses = webhook.lapses_after(settings.push.token_grace)
        if lapses and time.time() > lapses.timestamp():
            raise Undelivered(LAPSED, final=True)
        if not (webhook.by_key and settings.callers):
            return webhook
        key = settings.callers.get(webhook.owner)
        # Retried like any fault, since a new caller or key may only have reached the bridges' settings first.
        if not key or key.tenant != tenant:
            raise Undelivered("its owner is no longer among the callers in the worker's settings")
        if target.key_digest not in (None, key_digest(key.api_key)):
            raise Undelivered("its owner has another API key in the worker's settings than the one that registered it")
        return webhook.model_copy(update={"roles": tuple(role for role in webhook.roles if role in key.roles)})
