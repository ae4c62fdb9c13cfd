"""Keeps text that a caller or a remote wrote from acting on the terminal that shows it."""

import re

# Controls that a terminal acts on, marks that reorder text, and halves of characters that cannot be written.
_HARMFUL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(text: str) -> str:
    """Keeps lines and tabs, and spells out every other control character."""
    return _HARMFUL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
