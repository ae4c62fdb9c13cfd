"""The stated limits on requests. Each refusal names the setting."""

import contextlib
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from pydantic_core import from_json
from starlette.requests import ClientDisconnect, Request

from ...journal.callers import ANONYMOUS, Caller
from ...protocol.errors import Cause, Refusal
from ...protocol.sizes import levels, text_exceeds
from ...settings.edge import Limits
from ...threads import off_loop

_BURST_SECONDS = 10
_OPENING_BYTES = 10_000
_REMEMBERED_CALLERS = 10_000


def too_many_values(what: str, limit: int) -> Refusal:
    reason = f"{what} is too large: it holds more than the limit (limits.values) of {limit:,} JSON values."
    return Refusal(Cause.TOO_LARGE, f"{reason} Send large data as a file.")


class Limiter:
    """Enforces `[limits]` in one process: each caller's rate and open streams, and a body's size and shape."""

    def __init__(self, limits: Limits) -> None:
        self.open_streams = 0
        self._limits = limits
        self._streams: Counter[tuple[str, str]] = Counter()
        self._refilled_at: dict[tuple[str, str], float] = {}  # When each caller will have its whole burst again.

    def admit(self, caller: Caller) -> None:
        """Counts a request against the caller's rate, and refuses it if their burst is used up."""
        now = time.monotonic()
        rate = self._limits.requests_per_second
        who = (caller.tenant, caller.name)
        refilled_at = max(self._refilled_at.get(who, now), now)
        wait = refilled_at - now - _BURST_SECONDS
        if wait >= 0:
            message = f"Too many requests: the limit (limits.requests_per_second) is {rate:g} for each caller."
            raise Refusal(Cause.TOO_MANY_REQUESTS, message, retry_after=wait)
        if len(self._refilled_at) > _REMEMBERED_CALLERS:
            self._refilled_at = {key: moment for key, moment in self._refilled_at.items() if moment > now}
        self._refilled_at[who] = refilled_at + 1 / rate

    @contextlib.contextmanager
    def stream(self, caller: Caller) -> Iterator[None]:
        """A caller gets at most half of what the others leave. An open bridge has no others to keep room for."""
        limit = self._limits.open_streams
        who = (caller.tenant, caller.name)
        free = limit - self.open_streams
        if not free or (caller != ANONYMOUS and self._streams[who] >= free):
            share = ", and one caller may hold half of what the others leave" if free else ""
            message = f"Too many open streams: the limit (limits.open_streams) is {limit:,}{share}."
            raise Refusal(Cause.TOO_MANY_REQUESTS, f"{message} Try again, or use GetTask.", retry_after=5)
        self.open_streams += 1
        self._streams[who] += 1
        try:
            yield
        finally:
            self.open_streams -= 1
            self._streams[who] -= 1
            if not self._streams[who]:
                del self._streams[who]

    async def body(self, request: Request) -> bytes:
        """Never holds more than the limit."""
        declared = request.headers.get("content-length", "")
        if declared.isdecimal():
            self.check_size(int(declared))
        body = bytearray()
        try:
            async for chunk in request.stream():
                self.check_size(len(body) + len(chunk))
                body += chunk
        except ClientDisconnect:
            raise Refusal(Cause.INVALID_REQUEST, "The request broke off.") from None
        # A host app's server, uvicorn with httptools, drops the body of a request that offers an upgrade.
        if not body and "upgrade" in request.headers and request.headers.get("content-length", "0") != "0":
            advice = "Send plain HTTP/1.1, or start uvicorn with --http h11."
            raise Refusal(Cause.INVALID_REQUEST, f"The server dropped the body because of the Upgrade header. {advice}")
        return bytes(body)

    async def parse(self, body: bytes, envelope: int = 0) -> Any:
        """`envelope` is the number of levels around the parameters."""
        return await off_loop(body, partial(self._parse, body, envelope))

    def _parse(self, body: bytes, envelope: int) -> Any:
        try:
            text = body.decode(json.detect_encoding(body)).encode()
        except UnicodeDecodeError as error:
            raise Refusal(Cause.PARSE_ERROR, f"The request is not UTF-8, at byte {error.start}.") from None
        try:
            if text_exceeds(text, self._limits.values):
                from_json(text[:_OPENING_BYTES], allow_partial=True)  # It may not be JSON at all, or be only brackets.
                raise too_many_values("The request", self._limits.values)
            value = from_json(text, allow_inf_nan=False)
        except ValueError as error:
            if "recursion limit" in str(error):
                raise self._too_deep() from None
            raise Refusal(Cause.PARSE_ERROR, f"The request is not valid JSON: {error}.") from None
        self.check(value, envelope)
        return value

    def check(self, value: Any, envelope: int = 0) -> None:
        """Refuses a value that is nested too deep, or holds a number that a double cannot."""
        for depth, level in enumerate(levels(value)):
            if any(type(item) in (int, float) and abs(item) > sys.float_info.max for item in level):
                raise Refusal(Cause.INVALID_PARAMS, "A number is too large for a double. Send it as a string.")
            if depth == self._limits.nesting + envelope and any(type(item) in (dict, list) for item in level):
                raise self._too_deep()

    def check_size(self, size: int) -> None:
        if size > self._limits.body_bytes:
            message = f"The request is over the limit (limits.body_bytes) of {self._limits.body_bytes:,} bytes."
            raise Refusal(Cause.BODY_TOO_LARGE, message)

    def _too_deep(self) -> Refusal:
        message = f"The request is nested deeper than the limit (limits.nesting) of {self._limits.nesting}."
        return Refusal(Cause.INVALID_PARAMS, message)
