"""File names for content that callers and agents named."""

import mimetypes
import re
import unicodedata

from .parts import Part, content_type

_TYPES = mimetypes.MimeTypes()  # Python's own table, so that a name does not depend on the machine.
_ENDING = re.compile(r"\.(?:[A-Za-z][A-Za-z0-9]{0,7}|7z)\Z")
_TYPES.add_type("text/markdown", ".md")


def file_name(parts: list[Part], label: str) -> str:
    """Letters, digits, `_`, `-` and one ending: no folder, no hidden file, and nothing for a shell or a header."""
    stated = {part["filename"] for part in parts if part.get("filename") and "url" not in part}
    name = stated.pop() if len(stated) == 1 else label
    kind = content_type(parts)
    ending = _TYPES.guess_extension(kind) or (".txt" if kind.startswith("text/") else ".bin")
    # A file name's ending is believed. A label's only if it is short: "step.final" has none.
    own = _ENDING.search(name)
    if own and (name != label or len(own[0]) <= 5):
        name = name[: own.start()]
        ending = own[0].lower()
    unaccented = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    return (re.sub(r"[^A-Za-z0-9_]+", "-", unaccented)[:60].strip("-") or "file") + ending
