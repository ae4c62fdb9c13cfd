"""Webhook delivery."""

import ipaddress
import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, SecretStr

from ..journal.webhooks import Events
from .section import Section


def _host(value: str) -> str:
    host = value.strip().lower().removesuffix(".")
    try:
        return str(ipaddress.ip_network(host.strip("[]"), strict=False))
    except ValueError:
        if not re.fullmatch(r"(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*", host):
            raise ValueError(
                "give a host name, *.domain, an address or a network such as 10.0.0.0/8, with no scheme or port"
            ) from None
    return host


def _url(value: SecretStr) -> SecretStr:
    url = value.get_secret_value().strip()
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        raise ValueError("give an http or https URL with no user or password in it")
    return SecretStr(url)


def header_value(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()
    if not (text.isascii() and text.isprintable()):
        raise ValueError("must be printable ASCII, since it is sent in a header")
    return SecretStr(text)


def _optional_token(value: SecretStr | None) -> SecretStr | None:
    return header_value(value) if value else None


class TeamWebhook(Section):
    """`[push.team]`: a webhook that is told of every task's questions, reminders, flags and requests for a decision."""

    url: Annotated[SecretStr, AfterValidator(_url)]
    """A secret, because that is all the protection a chat service's hook has."""
    bearer_token: Annotated[SecretStr | None, AfterValidator(_optional_token)] = None
    """Sent in the Authorization header."""


class Push(Section):
    """`[push]`: how webhooks are delivered."""

    enabled: bool = True
    """Whether callers may register webhooks."""
    allow_hosts: list[Annotated[str, AfterValidator(_host)]] = Field(default_factory=list)
    """Private, loopback and link-local targets are refused unless they are listed here."""
    events: Events = "all"
    """Which events a caller's webhook gets: `all`, `status` or `decisions`."""
    timeout: float = Field(default=10, gt=0, le=60)
    """Seconds for one post, from looking up the host to the reply."""
    retry_for: PositiveFloat = 12 * 3600
    """Seconds for which a webhook may fail without a break before it is given up."""
    token_grace: NonNegativeFloat = 24 * 3600
    """Seconds for which a webhook outlives the token that registered it."""
    team: TeamWebhook | None = None
    """One webhook for all tasks."""
