"""Remote agents that workflows may call, and the credentials for each."""

import ipaddress
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

import httpx
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    InstanceOf,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    model_validator,
)

from .section import Section


def is_loopback(url: httpx.URL) -> bool:
    try:
        return ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        return url.host == "localhost"


def fits_header(value: str) -> bool:
    """Checked before sending, because the HTTP library's own complaint would quote the value."""
    return bool(value) and value.isascii() and value.isprintable() and value == value.strip()


def _address(text: str) -> str:
    # No message here quotes the address: its query may hold a key.
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        raise ValueError("is not a valid address: check its host and port") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("must begin with http:// or https:// and a host")
    if url.port is not None and not 0 < url.port < 65536:
        raise ValueError("has a port outside 1 to 65535")
    if url.userinfo:
        raise ValueError("must not hold a user name or password: use bearer_token, api_key, oauth2 or auth")
    return str(url.copy_with(fragment=None))


def _header_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", text.strip()):
        raise ValueError("must be the name of an HTTP header, such as X-Session-Id")
    return text.strip()


def _header_value(secret: SecretStr) -> SecretStr:
    value = secret.get_secret_value().strip()  # a secret kept in a file ends with a line break
    if not fits_header(value):
        raise ValueError("must be one line of ASCII characters, and not empty")
    return SecretStr(value)


_Address = Annotated[str, AfterValidator(_address)]
_HeaderName = Annotated[str, AfterValidator(_header_name)]
_Words = Annotated[list[str], BeforeValidator(lambda given: given.split() if isinstance(given, str) else given)]
_File = Annotated[Path, AfterValidator(Path.expanduser)]


class OAuth2(Section):
    """The client credentials grant."""

    token_url: _Address = Field(repr=False)
    client_id: str
    client_secret: SecretStr
    scopes: _Words = Field(default_factory=list)
    audience: str | None = None
    client_auth: Literal["basic", "post"] = "basic"
    """Where the token endpoint wants the client's id and secret: in a Basic header or in the form."""


class Remote(Section):
    url: _Address = Field(repr=False)
    """The agent's address or its card's. Every call goes to this origin, with this query, whatever the card says."""
    card_url: _Address | None = Field(None, repr=False)
    """Where the card is, if not under `url`. Another origin gets no credentials."""
    card_key: _File | None = None
    """A public key (PEM, JWK or JWK set). A card that it did not sign is not used."""
    skills: list[str] | None = None
    """The ids of the skills that workflows may see and ask for. Default: all on the card."""
    dedupe: bool | None = None
    """Whether it takes a repeated messageId only once, so that a send may be repeated. Default: as its card says."""
    session_header: _HeaderName | None = None
    """A header that gets one value for the whole of a delegation."""
    max_response_bytes: PositiveInt = 16 * 1024 * 1024
    quiet_after: PositiveFloat = 60
    """Seconds of silence after which a call stops holding a stream and an activity slot, and polls."""

    bearer_token: Annotated[SecretStr | None, AfterValidator(lambda given: given and _header_value(given))] = None
    api_key: Annotated[SecretStr | None, AfterValidator(lambda given: given and _header_value(given))] = None
    api_key_header: _HeaderName = "X-API-Key"
    oauth2: OAuth2 | None = None
    auth: InstanceOf[httpx.Auth] | str | None = Field(None, repr=False)
    """The team's own `httpx.Auth`, or `module:name` of one or of a function that returns one."""
    client_cert: _File | None = None
    client_key: _File | None = None
    """Default: the key is in `client_cert`."""
    ca_cert: _File | None = None
    allow_plain_http: bool = False
    """Lets credentials travel without TLS beyond loopback, as inside a service mesh."""

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        given = [name for name in ("bearer_token", "oauth2", "auth", "api_key") if getattr(self, name) is not None]
        for name in given:
            if isinstance(secret := getattr(self, name), SecretStr) and not secret.get_secret_value():
                raise ValueError(f"{name} is empty")
        rivals = [name for name in given if name != "api_key" or self.api_key_header.lower() == "authorization"]
        if len(rivals) > 1:
            raise ValueError(f"give only one of {' and '.join(rivals)}")
        if self.client_key and not self.client_cert:
            raise ValueError("client_key needs client_cert")
        if self.client_cert and httpx.URL(self.url).scheme != "https":
            raise ValueError("client_cert needs an https:// url")
        carriers = {"url": self.url} | ({"oauth2.token_url": self.oauth2.token_url} if self.oauth2 else {})
        for name, address in carriers.items():
            url = httpx.URL(address)
            if given and url.scheme == "http" and not is_loopback(url) and not self.allow_plain_http:
                raise ValueError(
                    f"{given[0]} would travel to {url.host} unencrypted: "
                    f"use an https:// {name}, or set allow_plain_http = true"
                )
        return self


class Proxy(Remote):
    """A remote that the bridge serves under its own name."""

    role: str | None = None
    """Only callers with this role may start a task."""
    resume_by_context: bool = False


def by_name(remotes: Mapping[str, Remote], proxies: Mapping[str, Proxy]) -> dict[str, Remote]:
    """Workflows can call a proxy's agent too, so the two tables share their names."""
    for name in remotes.keys() & proxies.keys():
        if any(getattr(proxies[name], key) != value for key, value in remotes[name]):
            raise ValueError(f"'{name}' is both a remote and a proxy, with different settings: rename one")
    return {**remotes, **proxies}
