"""Takes the push notifications of remote agents, and wakes the calls that wait for them.

A push only says that it is time to look, so its body is never read. `activities/remote/following/attempt.py` explains
when a call can be woken, and why a flood of pushes is cheap.
"""

import asyncio
import logging
import time
from datetime import timedelta

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.converter import ActivitySerializationContext
from temporalio.service import RPCError, RPCStatusCode

from ..activities.remote.following.pushes import PUSH_PATH, PushedCall, PushTokens
from ..contracts import names
from ..contracts.remote import FollowHeartbeat, RemoteResult
from ..settings import Settings

logger = logging.getLogger(__name__)

_TRIES_APART = 2.0
_TRIES_FOR = 5.0
"""Seconds after a push. An attempt that had already looked when it came has left by then."""
_RPC_TIMEOUT = timedelta(seconds=10)


def push_routes(client: Client, settings: Settings) -> list[Route]:
    if not settings.secret_key:
        return []
    return [Route(PUSH_PATH, PushReceiver(client, PushTokens(settings.secret_key)).receive, methods=["POST"])]


class PushReceiver:
    """However many pushes come for one call, it asks Temporal about that call once in two seconds."""

    def __init__(self, client: Client, tokens: PushTokens) -> None:
        self._client = client
        self._tokens = tokens
        self._pushed_at: dict[PushedCall, float] = {}
        self._wakers: dict[PushedCall, asyncio.Task[None]] = {}

    async def receive(self, request: Request) -> Response:
        """Answers at once, because many remotes do not go on with their task until it does."""
        bearer = request.headers.get("authorization", "").partition(" ")[2]
        call = self._tokens.open(request.headers.get("x-a2a-notification-token") or bearer)
        if not call or call.namespace != self._client.namespace:
            return Response(status_code=401, headers={"WWW-Authenticate": "Bearer"})
        self._pushed_at[call] = time.monotonic()
        if call not in self._wakers:
            self._wakers[call] = asyncio.create_task(self._keep_waking(call))
        return Response(status_code=204)

    async def _keep_waking(self, call: PushedCall) -> None:
        try:
            while time.monotonic() - self._pushed_at[call] < _TRIES_FOR:
                await self._try_to_wake(call)
                await asyncio.sleep(_TRIES_APART)
        finally:
            del self._wakers[call], self._pushed_at[call]

    async def _try_to_wake(self, call: PushedCall) -> None:
        try:
            described = await self._client.get_workflow_handle(call.workflow_id).describe(rpc_timeout=_RPC_TIMEOUT)
            for pending in described.raw_description.pending_activities:
                rests = pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
                if rests and pending.last_failure.application_failure_info.type == call.error_type:
                    await self._complete(described, pending)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                logger.warning("A push could not wake its call, which will poll instead: %s", error.status.name)

    async def _complete(self, described: WorkflowExecutionDescription, pending: PendingActivityInfo) -> None:
        context = ActivitySerializationContext(
            namespace=self._client.namespace,
            activity_id=pending.activity_id,
            activity_type=names.FOLLOW_ACTIVITY,
            activity_task_queue=names.side_queue_of(described.task_queue),
            workflow_id=described.id,
            workflow_type=described.workflow_type,
            is_local=False,
        )
        details = await self._client.data_converter.with_context(context).decode(pending.heartbeat_details.payloads)
        result = RemoteResult(pushed=True, noted=FollowHeartbeat.model_validate(details[0]) if details else None)
        handle = self._client.get_async_activity_handle(
            workflow_id=described.id, run_id=described.run_id, activity_id=pending.activity_id
        )
        await handle.with_context(context).complete(result.to_dict(), rpc_timeout=_RPC_TIMEOUT)
