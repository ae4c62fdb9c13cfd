"""Makes list and count calls at the bridge's rate, and waits out Temporal's own limit."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from datetime import timedelta
from functools import partial
from typing import NamedTuple, TypeVar

from temporalio.api.workflowservice.v1 import CountWorkflowExecutionsRequest, ListWorkflowExecutionsRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from ...protocol.errors import Cause, Refusal
from ..pacing import Answer, RateLimit, SharedCalls
from .indexed import IndexedTask

T = TypeVar("T")

PAGE = 1_000
"""The most rows that Temporal gives in one reply."""
KEPT_SECONDS = 10
"""The oldest answer that anyone can ask for."""

_MAX_WAIT_SECONDS = 10
_MAX_REUSE_SECONDS = 5
_ROWS_A_SECOND = 500
_CALL_TIMEOUT = timedelta(seconds=20)
_RETRIED = (RPCStatusCode.RESOURCE_EXHAUSTED, RPCStatusCode.UNAVAILABLE, RPCStatusCode.CANCELLED, RPCStatusCode.UNKNOWN)


class ListsBusy(Refusal):
    """A call did not get through in time, for the bridge's budget or for Temporal's own limit."""

    def __init__(self, limit: str) -> None:
        super().__init__(Cause.UNAVAILABLE, f"Too many lists are being asked for: {limit}. Try again.", retry_after=5)


class Asker(NamedTuple):
    """Whose turn a call takes, and when they asked, on the monotonic clock."""

    party: Hashable
    at: float


class Rows(NamedTuple):
    """One reply to a list call. `token` is empty if it is the last."""

    tasks: list[IndexedTask]
    token: bytes
    sent_at: float


def reuse_seconds(rows: int) -> float:
    """How long a list also serves those who come later. A short one is cheap to read again, and so is never late."""
    return min(rows / _ROWS_A_SECOND, _MAX_REUSE_SECONDS)


class VisibilityCalls:
    """The only way in which a bridge lists or counts.

    Calls that serve many callers get every other turn, and the parties with queries of their own share the rest in
    rotation. So neither a long report nor one caller's flood keeps anyone else's page waiting.

    `scope` is a condition that is added to every query.
    """

    def __init__(self, client: Client, per_second: int, scope: str = "") -> None:
        self._scope = scope
        self._client = client
        self._rate = RateLimit(per_second)
        self._shared = SharedCalls(KEPT_SECONDS)

    async def rows(self, query: str, size: int, token: bytes, asker: Asker) -> Rows:
        """Those who ask the same at about the same time share the call."""

        async def call() -> Answer[Rows]:
            rows = await self._spend(("own", asker.party), partial(self._list, query, size, token))
            return Answer(rows, rows.sent_at + reuse_seconds(len(rows.tasks)))

        return await self._shared.answer((query, size, token), asker.at, call)

    async def count(self, query: str, asker: Asker) -> int:
        call = partial(self._spend, ("own", asker.party), partial(self._count, query))
        return await self._shared.answer(query, asker.at, call)

    async def rows_for_many(self, query: Callable[[], str], token: bytes) -> Rows:
        """The query is made when its turn has come, so that it can take in everyone who has come meanwhile."""
        return await self._spend(("shared",), lambda: self._list(query(), PAGE, token))

    async def count_for_many(self, query: str) -> int:
        return (await self._spend(("shared",), partial(self._count, query))).value

    async def _spend(self, lane: tuple[Hashable, ...], call: Callable[[], Awaitable[T]]) -> T:
        """The SDK's own retries are off, since they would not count against the rate."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + _MAX_WAIT_SECONDS
        failure: RPCError | None = None
        while loop.time() < deadline:
            try:
                async with asyncio.timeout_at(deadline):
                    await self._rate.take(*lane)
            except TimeoutError:
                break
            try:
                return await call()
            except RPCError as error:
                if error.status not in _RETRIED:
                    raise
                failure = error
            if failure.status == RPCStatusCode.RESOURCE_EXHAUSTED:
                self._rate.rest()
        raise _given_up(failure)

    def _scoped(self, query: str) -> str:
        return f"{self._scope} AND ({query})" if self._scope else query

    async def _list(self, query: str, size: int, token: bytes) -> Rows:
        sent_at = time.monotonic()
        request = ListWorkflowExecutionsRequest(
            namespace=self._client.namespace, query=self._scoped(query), page_size=size, next_page_token=token
        )
        reply = await self._client.workflow_service.list_workflow_executions(request, timeout=_CALL_TIMEOUT)
        return Rows([IndexedTask.from_info(info) for info in reply.executions], reply.next_page_token, sent_at)

    async def _count(self, query: str) -> Answer[int]:
        sent_at = time.monotonic()
        request = CountWorkflowExecutionsRequest(namespace=self._client.namespace, query=self._scoped(query))
        reply = await self._client.workflow_service.count_workflow_executions(request, timeout=_CALL_TIMEOUT)
        return Answer(reply.count, sent_at)


def _given_up(failure: RPCError | None) -> Exception:
    if not failure:
        return ListsBusy("this bridge is at its limit (max_visibility_calls)")
    if failure.status == RPCStatusCode.RESOURCE_EXHAUSTED:
        return ListsBusy("the namespace is at Temporal's limit")
    return failure
