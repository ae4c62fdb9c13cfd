"""How much a history can hold, and how a value is measured against that."""

import json
from typing import Any

from pydantic_core import to_json
from temporalio.converter import PayloadConverter

from ..protocol.errors import Cause, Refusal
from ..protocol.parts import Json

INLINE_BYTES = 1_500_000
"""The largest payload kept in the history itself. Temporal takes 2 MiB, and a codec may add a third."""
MAX_VALUES = 500_000
"""The most JSON values in an artifact or a remote's reply. More would not be handled within a workflow task."""
LARGE_SIGNAL = 16_000
"""Temporal keeps a signal even if the task drops it. From this many bytes, a bridge looks before it sends one."""
SIGNAL_BUDGET = 9_000
"""Temporal takes 10,000 signals a run. Publishing stops here, so that answers and cancels still get through."""

_COMPACT = json.JSONEncoder(separators=(",", ":"))


class LargeJson(dict[str, Any]):
    """Plain JSON of over `INLINE_BYTES`, which our converter writes the quick way. To any other it is a dict."""


def batch_seconds(history_length: int) -> float:
    """How long to gather progress and chunks. It doubles as the history grows, so chatter takes a day to fill it."""
    return float(min(0.1 * 2 ** (max(history_length - 2_000, 0) / 3_500), 60))


def stored_size(value: Json, converter: PayloadConverter | None = None) -> int:
    """The bytes that Temporal's default converter writes.

    Where those would not fit in a history, `converter` is asked what it really writes, which may be less.
    """
    size = len(_COMPACT.encode(value))
    if converter and size > INLINE_BYTES:
        return len(converter.to_payloads([value])[0].data)
    return size


def without_half_characters(value: Json) -> Json:
    """Half a surrogate pair, which a cut text may end in and nothing could send or digest, becomes U+FFFD."""
    try:
        to_json(value)
    except ValueError:
        text = json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return dict(json.loads(text))
    return value


def check_inline(what: str, size: int) -> None:
    """Raises `Refusal` if `size` bytes do not fit in a history."""
    if size > INLINE_BYTES:
        raise Refusal(
            Cause.TOO_LARGE,
            f"{what} takes {size:,} bytes, and the limit without a blob store is {INLINE_BYTES:,} bytes. "
            "Set blob_store on the bridge and the workers to carry more.",
        )
