"""Digests that anyone can recompute. Task ids, receipts and search keys are built on them, so they never change."""

import base64
import hashlib
import json
import uuid
from decimal import Decimal
from typing import Any

from .parts import Part


def canonical(value: Any) -> str:
    """RFC 8785 JSON, except that an integer is written in full however large it is."""
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        return "{" + ",".join(f"{canonical(key)}:{canonical(value[key])}" for key in keys) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(canonical, value)) + "]"
    if isinstance(value, float):
        exact = Decimal(repr(value)).normalize()
        return "0" if value == 0 else format(exact, "f" if 1e-6 <= abs(value) < 1e21 else "e")
    return json.dumps(value, ensure_ascii=False)


def digest(*values: Any) -> str:
    return hashlib.sha256(canonical(values).encode()).hexdigest()


def content(parts: list[Part]) -> bytes:
    """The parts end to end: text and URLs in UTF-8, files as their bytes, data as canonical JSON."""
    return b"".join(map(_content, parts))


def sha256(parts: list[Part]) -> str:
    return hashlib.sha256(content(parts)).hexdigest()


def _content(part: Part) -> bytes:
    if "raw" in part:
        return base64.b64decode(part["raw"])
    if "data" in part:
        return canonical(part["data"]).encode()
    return (part["text"] if "text" in part else part["url"]).encode()


def derived_id(*values: Any) -> str:
    """A UUID that is always the same for these values."""
    return str(uuid.UUID(digest(*values)[:32], version=4))
