"""Digests that anyone can recompute. Task ids, receipts and search keys are built on them, so they never change."""

import base64
import hashlib
import json
import uuid
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any

from .parts import Part

_CONSTANTS = {None: "null", True: "true", False: "false"}


class Canonical(str):
    """What `canonical` gave for a value. It stands in for that value in a digest, which saves writing it again."""


def canonical(value: Any) -> str:
    """RFC 8785 JSON, except that an integer is written in full however large it is."""
    kind = type(value)
    if kind is str:
        return encode_basestring(value)
    if kind is int or kind is Canonical:
        return str(value)
    if isinstance(value, dict):
        keys = sorted(value) if "".join(value).isascii() else sorted(value, key=lambda key: key.encode("utf-16-be"))
        return "{" + ",".join([f"{encode_basestring(key)}:{canonical(value[key])}" for key in keys]) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(canonical, value)) + "]"
    if isinstance(value, float):
        return _number(value)
    return _CONSTANTS[value] if value is None or kind is bool else json.dumps(value, ensure_ascii=False)


def _number(value: float) -> str:
    if value == 0:
        return "0"
    if 1e-4 <= abs(value) < 1e16:  # Here Python's own spelling has no exponent.
        return repr(value).removesuffix(".0")
    return format(Decimal(repr(value)).normalize(), "f" if 1e-6 <= abs(value) < 1e21 else "e")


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
