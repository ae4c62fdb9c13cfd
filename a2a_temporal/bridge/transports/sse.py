"""A stream of updates as server-sent events."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator

from pydantic_core import to_json
from sse_starlette import EventSourceResponse
from sse_starlette.sse import SendTimeoutError
from starlette.types import Receive, Scope, Send

from ...history.stream import StreamEvent
from ...protocol.errors import Refusal
from ...protocol.parts import Json
from ..gateway import logger
from .operations import OperationCall, echoed_extensions, encode_once
from .refusals import as_refusal, too_slow

# With no blank line after it: once httpx-sse has seen an id, it takes any blank line for an event.
_KEEP_ALIVE = b": keep-alive\n"
_WRITE_BYTES = 65_536
# Valid inside JSON, but some clients split lines at them.
_LINE_BREAKS = {character.encode(): b"\\u%04x" % ord(character) for character in "\x85\u2028\u2029"}


def encode(value: object) -> bytes:
    data = to_json(value)
    if not data.isascii():
        for character, escaped in _LINE_BREAKS.items():
            data = data.replace(character, escaped)
    return data


def unconverted(update: StreamEvent) -> list[bytes]:
    """The event in A2A 1.0."""
    return [encode_once(update, "1.0", lambda: encode(update.event))]


async def respond(
    call: OperationCall, write: Callable[[StreamEvent], Iterable[bytes]], write_error: Callable[[Refusal], Json]
) -> EventSourceResponse:
    """The response to a streaming call. Raises a refusal that comes before the first update."""
    limits = call.bridge.settings.limits
    updates = call.updates()
    first = await anext(updates)

    def framed(batch: list[StreamEvent]) -> Iterator[bytes]:
        frames = bytearray()
        for update in batch:
            for data in write(update):
                frames += b"id: %d\ndata: %b\n\n" % (update.sequence, data)
            if len(frames) >= _WRITE_BYTES or update is batch[-1]:
                yield bytes(frames)
                frames.clear()

    async def body() -> AsyncGenerator[bytes, None]:
        try:
            yield b"".join(framed(first))
            async for batch in updates:
                for frames in framed(batch):
                    yield frames
        except Exception as error:
            yield b"event: error\ndata: %b\n\n" % encode(write_error(as_refusal(error)))

    class ClosingResponse(EventSourceResponse):
        """Closes the stream of updates however the response ends."""

        async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
            async with contextlib.aclosing(updates):
                try:
                    await super().__call__(scope, receive, send)
                except SendTimeoutError:  # The subscriber is not reading, so it cannot be told. It can resume.
                    logger.warning("%s", too_slow(limits.slow_subscriber_seconds).message)

    return ClosingResponse(
        body(),
        headers=echoed_extensions(call.headers),
        ping=limits.keep_alive_seconds,
        ping_message_factory=lambda: _KEEP_ALIVE,  # type: ignore[arg-type, return-value]
        send_timeout=limits.slow_subscriber_seconds,
    )
