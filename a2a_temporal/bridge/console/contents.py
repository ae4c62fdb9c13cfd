"""Parts as a page shows them and as a download holds them."""

import json
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from ...protocol.digests import content
from ...protocol.filenames import file_name
from ...protocol.parts import Message, Part, content_type, media_type, text_of

MAX_SHOWN = 20_000
"""Characters of one block. The rest is in its download."""
_MAX_ROWS = 40


@dataclass(frozen=True)
class Block:
    kind: Literal["text", "json", "fields", "file", "link"]
    text: str
    detail: str = ""
    cut: bool = False
    rows: tuple[tuple[str, str], ...] = ()


def pieces(parts: list[Part], *, streamed: bool) -> list[list[Part]]:
    """In an artifact, neighbouring chunks of one text or one file belong together."""
    found: list[list[Part]] = []
    name = ""
    for kind, run in groupby(parts, lambda part: "text" if "text" in part else "raw" if "raw" in part else None):
        for number, part in enumerate(run):
            if streamed and kind and number and part.get("filename", name) == name:
                found[-1].append(part)
            else:
                found.append([part])
                name = part.get("filename", "")
    return found


def blocks(parts: list[Part], *, streamed: bool = False) -> list[Block]:
    return [_block(piece) for piece in pieces(parts, streamed=streamed)]


def headline(message: Message | None) -> str:
    """A line to know the message by."""
    parts = message["parts"] if message else []
    line = text_of(parts, " ")[:1_000].strip() or next((_summary(part) for part in parts if "text" not in part), "")
    line = " ".join(line[:1_000].split())
    return f"{line[:119]}…" if len(line) > 120 else line or "(no text)"


def size(count: int) -> str:
    if count < 1_000:
        return f"{count} byte{'' if count == 1 else 's'}"
    return f"{count / 1e3:.1f} kB" if count < 1e6 else f"{count / 1e6:.1f} MB"


def _block(piece: list[Part]) -> Block:
    first = piece[0]
    if "url" in first:
        return Block("link", first["url"], first.get("filename", ""))
    if "raw" in first:
        name = first.get("filename") or file_name(piece, "file")
        return Block("file", name, f"{content_type(piece)}, {size(len(content(piece)))}")
    if "text" in first:
        text = text_of(piece, "")
        return Block("text", text[:MAX_SHOWN], cut=len(text) > MAX_SHOWN)
    data = first["data"]
    if isinstance(data, bool):
        return Block("text", "Yes" if data else "No")
    text = json.dumps(data, indent=2, ensure_ascii=False)
    if isinstance(data, dict) and 0 < len(data) <= _MAX_ROWS and len(text) <= MAX_SHOWN:
        return Block("fields", "", rows=tuple((key, _plain(value)) for key, value in data.items()))
    return Block("json", text[:MAX_SHOWN], cut=len(text) > MAX_SHOWN)


def _summary(part: Part) -> str:
    if "data" not in part:
        return part.get("filename") or part.get("url") or media_type(part)
    data = part["data"]
    if not isinstance(data, dict):
        return _plain(data)
    return " · ".join(f"{key}: {_plain(value)}" for key, value in list(data.items())[:8] if value is not None)


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
