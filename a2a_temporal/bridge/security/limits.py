"""The stated limits on requests. Each refusal names the setting."""

import contextlib
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json
from starlette.requests import ClientDisconnect, Request

from ...journal.callers import ANONYMOUS, Caller
from ...protocol.errors import Cause, Refusal
from ...settings.edge import Limits

_BURST_SECONDS = 10
_REMEMBERED_CALLERS = 10_000


class Limiter:
    def __init__(self, limits: Limits) -> None:
        self.open_streams = 0
        self._limits = limits
        self._streams: Counter[tuple[str, str]] = Counter()
        self._rested_at: dict[tuple[str, str], float] = {}  # When each caller will have its whole burst again.

    def admit(self, caller: Caller) -> None:
        now, rate, who = time.monotonic(), self._limits.requests_per_second, (caller.tenant, caller.name)
        rested_at = max(self._rested_at.get(who, now), now)
        if (wait := rested_at - now - _BURST_SECONDS) >= 0:
            message = f"Too many requests: the limit (limits.requests_per_second) is {rate:g} for each caller."
            raise Refusal(Cause.TOO_MANY_REQUESTS, message, retry_after=wait)
        if len(self._rested_at) > _REMEMBERED_CALLERS:
            self._rested_at = {key: moment for key, moment in self._rested_at.items() if moment > now}
        self._rested_at[who] = rested_at + 1 / rate

    @contextlib.contextmanager
    def stream(self, caller: Caller) -> Iterator[None]:
        """A caller gets at most half of what the others leave. An open bridge has no others to keep room for."""
        limit, who = self._limits.open_streams, (caller.tenant, caller.name)
        free = limit - self.open_streams
        if not free or (caller != ANONYMOUS and self._streams[who] >= free):
            share = ", and one caller may hold half of what the others leave" if free else ""
            said = f"Too many open streams: the limit (limits.open_streams) is {limit:,}{share}."
            raise Refusal(Cause.TOO_MANY_REQUESTS, f"{said} Try again, or use GetTask.", retry_after=5)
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
        limit, declared = self._limits.body_bytes, request.headers.get("content-length", "")
        chunks: list[bytes] = []
        size = 0
        if not (declared.isdecimal() and int(declared) > limit):
            try:
                async for chunk in request.stream():
                    if (size := size + len(chunk)) > limit:
                        break
                    chunks.append(chunk)
                else:
                    _check_arrived(request, size)
                    return b"".join(chunks)
            except ClientDisconnect:
                raise Refusal(Cause.INVALID_REQUEST, "The request broke off.") from None
        raise Refusal(Cause.BODY_TOO_LARGE, f"The request is over the limit (limits.body_bytes) of {limit:,} bytes.")

    def parse(self, body: bytes, envelope: int = 0) -> Any:
        """`envelope` is the number of levels around the parameters."""
        try:
            value = from_json(body.decode(json.detect_encoding(body)), allow_inf_nan=False)
        except UnicodeDecodeError as error:
            raise Refusal(Cause.PARSE_ERROR, f"The request is not UTF-8, at byte {error.start}.") from None
        except ValueError as error:
            if "recursion limit" in str(error):
                raise self._too_deep() from None
            raise Refusal(Cause.PARSE_ERROR, f"The request is not valid JSON: {error}.") from None
        self.check(value, envelope)
        return value

    def check(self, value: Any, envelope: int = 0) -> None:
        level = [value]
        for _ in range(self._limits.nesting + envelope + 1):
            if any(type(each) in (int, float) and abs(each) > sys.float_info.max for each in level):
                raise Refusal(Cause.INVALID_PARAMS, "A number is too large for a double. Send it as a string.")
            holders = [each.values() if type(each) is dict else each for each in level if type(each) in (dict, list)]
            if not holders:
                return
            level = [each for holder in holders for each in holder]
        raise self._too_deep()

    def _too_deep(self) -> Refusal:
        limit = self._limits.nesting
        return Refusal(
            Cause.INVALID_PARAMS, f"The request is nested deeper than the limit (limits.nesting) of {limit}."
        )


def _check_arrived(request: Request, size: int) -> None:
    """A host app's server, uvicorn with httptools, drops the body of a request that offers an upgrade."""
    if not size and "upgrade" in request.headers and request.headers.get("content-length", "0") != "0":
        raise Refusal(
            Cause.INVALID_REQUEST,
            "The server dropped the body because of the Upgrade header. "
            "Send plain HTTP/1.1, or start uvicorn with --http h11.",
        )
