"""Refuses requests that web pages make to an open bridge on loopback, which asks for no credential.

A page from another site is recognized by its Origin header. One whose name was made to resolve to loopback (DNS
rebinding) counts as the same origin, and is recognized by its Host header.
"""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from ...protocol.errors import Cause, Refusal
from ...settings import Settings


def check_origin(headers: Mapping[str, str], settings: Settings) -> None:
    """Header names are in lower case. Raises Refusal(FORBIDDEN)."""
    allowed = {_host_of(address) for address in (settings.public_url or "", *settings.access.allow_hosts)} - {""}
    for header in ("Host", "Origin"):
        value = headers.get(header.lower())
        if value is not None and _host_of(value) not in allowed and not _is_this_machine(_host_of(value)):
            raise Refusal(
                Cause.FORBIDDEN,
                f"This bridge has no authentication, so it refuses the {header} {value[:200]!a}. "
                "Configure callers, or list the name in access.allow_hosts.",
            )


def _host_of(address: str) -> str:
    """Empty if it has none, or hides it behind a user name."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
    except ValueError:
        return ""
    return "" if "@" in parts.netloc else (parts.hostname or "").removesuffix(".")


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
