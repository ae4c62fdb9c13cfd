"""What a request's headers ask for: a version, extensions, a media type, a place to resume."""

import re
from collections.abc import Mapping

from starlette.datastructures import Headers

from ...protocol.cards import version_text
from ...protocol.errors import Cause, Refusal
from ...protocol.parts import EXTENSION
from .refusals import UnreadableBody

VERSIONS = ("1.0", "0.3", "0.2", "0.1")

_VERSION = re.compile(r"v?(\d{1,3})(?:\.(\d{1,3}))?(?:\.\d+)?")
_EXTENSION_HEADERS = ("A2A-Extensions", "X-A2A-Extensions")


def stated_version(headers: Mapping[str, str], query: Mapping[str, str]) -> str | None:
    """Gateways drop headers, so None proves nothing: the method's name tells the dialect."""
    if not (stated := version_text(headers, query)):
        return None
    match = _VERSION.fullmatch(stated)
    if match and (version := f"{match[1]}.{match[2] or 0}") in VERSIONS:
        return version
    raise Refusal(Cause.VERSION_NOT_SUPPORTED, f"A2A-Version: {stated[:50]!a} is not one of {', '.join(VERSIONS)}.")


def echoed_extensions(headers: Headers) -> dict[str, str]:
    """The response headers that confirm our extension. Others are ignored."""
    return {
        name: EXTENSION
        for name in _EXTENSION_HEADERS
        if EXTENSION in map(str.strip, ",".join(headers.getlist(name)).split(","))
    }


def check_json(headers: Mapping[str, str]) -> None:
    kind = headers.get("content-type", "").partition(";")[0].strip().lower()
    # `curl -d` calls everything a form. So may a web page without asking first, but a page always sends an Origin.
    unstated = kind in ("", "application/x-www-form-urlencoded") and "origin" not in headers
    if not (kind == "application/json" or kind.endswith("+json") or unstated):
        raise UnreadableBody(f"Content-Type: send application/json, not {kind[:100]!a}.")
    if (coding := headers.get("content-encoding", "").strip().lower()) not in ("", "identity", "utf-8"):
        raise UnreadableBody(f"Content-Encoding: send plain JSON, not {coding[:100]!a}.")


def last_event_id(headers: Mapping[str, str]) -> int | None:
    if not (given := headers.get("last-event-id", "").strip()):
        return None
    if not re.fullmatch(r"[0-9]{1,15}", given):
        raise Refusal(Cause.INVALID_PARAMS, "Last-Event-ID: give the id of an event of this task's stream.")
    return int(given)
