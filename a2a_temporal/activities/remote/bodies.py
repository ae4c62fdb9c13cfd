"""Reads the body of a response in pieces of bounded size."""

import zlib
from collections.abc import AsyncIterator

import httpx

_PIECE = 64 * 1024


async def pieces(response: httpx.Response) -> AsyncIterator[bytes]:
    """httpx would inflate each read whole, and a few compressed kilobytes can stand for gigabytes."""
    if response.is_stream_consumed:  # A team's auth has read it.
        yield response.content
        return
    encoding = response.headers.get("content-encoding", "").strip().lower()
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 16) if encoding == "gzip" else None
    if not inflater and any(name in encoding for name in ("gzip", "deflate", "br", "zstd")):
        raise httpx.DecodingError("Only gzip was asked for.")
    async for raw in response.aiter_raw():
        if not inflater:
            yield raw
            continue
        try:
            while not inflater.eof and (piece := inflater.decompress(raw, _PIECE)):
                raw = inflater.unconsumed_tail
                yield piece
        except zlib.error:
            raise httpx.DecodingError("It is not gzip.") from None


async def read_capped(response: httpx.Response, limit: int) -> bytes | None:
    """The body of a streamed response, or None if it is longer than `limit`."""
    body = bytearray()
    async for piece in pieces(response):
        body += piece
        if len(body) > limit:
            return None
    return bytes(body)
