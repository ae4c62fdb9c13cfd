"""Bearer tokens from an OIDC issuer, and the issuer's keys."""

import asyncio
import logging
import math
import time
from typing import Any

import httpx
import jwt
from pydantic import Field

from ...journal.callers import Caller
from ...protocol.errors import Cause, Refusal
from ...protocol.parts import Json
from ...settings.callers import Oidc

logger = logging.getLogger("a2a_temporal.bridge.tokens")

_FETCH_SECONDS = 10
_PAUSE_SECONDS = 5  # Between fetches that fail or that a caller provokes, so that nobody can flood the issuer.

_KEY_TYPES = {"RS": "RSA", "PS": "RSA", "ES": "EC", "Ed": "OKP"}
_FAULTS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "it has expired",
    jwt.ImmatureSignatureError: "it is not valid yet",
    jwt.InvalidAudienceError: "it is for another audience",
    jwt.InvalidIssuerError: "it is from another issuer",
}


class _TokenCaller(Caller):
    """A caller who is known by a token, with the time at which it expires."""

    expires: float = Field(exclude=True)


def seconds_left(caller: Caller) -> float | None:
    """Until the caller's token expires. None if they are known in another way."""
    return caller.expires - time.time() if isinstance(caller, _TokenCaller) else None


class TokenVerifier:
    """Checks a JWT against the `[oidc]` settings, and gives the caller that it names."""

    def __init__(self, oidc: Oidc) -> None:
        self._oidc = oidc
        self._keys = _IssuerKeys(oidc)

    async def verify(self, token: str) -> Caller:
        oidc = self._oidc
        try:
            header = jwt.get_unverified_header(token)
        except (jwt.PyJWTError, ValueError, RecursionError):
            raise _invalid("it is not a JWT") from None
        algorithm = header.get("alg")
        if algorithm not in oidc.algorithms:
            raise _invalid(f"it must be signed with {' or '.join(oidc.algorithms)}")
        for key in await self._keys.find(header.get("kid"), algorithm):
            try:
                claims = jwt.decode(
                    token,
                    jwt.PyJWK(key, algorithm),
                    algorithms=[algorithm],
                    audience=oidc.audience,
                    issuer=oidc.issuer,
                    leeway=oidc.leeway,
                    options={"require": ["exp"]},
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError, jwt.PyJWKError):
                continue
            except jwt.MissingRequiredClaimError as missing:
                raise _invalid(f"it has no '{missing.claim}' claim") from None
            except jwt.PyJWTError as error:
                raise _invalid(_FAULTS.get(type(error), "it is malformed")) from None
            return self._caller(claims)
        raise _invalid("none of the issuer's keys signed it")

    def _caller(self, claims: Json) -> Caller:
        oidc = self._oidc
        roles = _claim(claims, oidc.roles_claim)
        if isinstance(roles, str):
            # Only scopes are lists by convention. Splitting "not managers" would grant a role.
            roles = roles.split() if oidc.roles_claim in ("scope", "scp") else [roles]
        return _TokenCaller(
            expires=int(claims["exp"]) + oidc.leeway,
            name=_required(claims, oidc.name_claim),
            tenant=_required(claims, oidc.tenant_claim) if oidc.tenant_claim else "",
            roles=tuple(role for role in roles if isinstance(role, str)) if isinstance(roles, list | dict) else (),
        )


class _IssuerKeys:
    """The issuer's public keys. They are fetched again when they are old, or when a token names an unknown one."""

    def __init__(self, oidc: Oidc) -> None:
        self._oidc = oidc
        self._keys: list[Json] = []
        self._failed = False
        self._stale_at = self._paused_until = -math.inf
        self._fetching = asyncio.Lock()

    async def find(self, key_id: str | None, algorithm: str) -> list[Json]:
        known = self._matching(key_id, algorithm)
        if known and (time.monotonic() < self._stale_at or self._fetching.locked()):
            return known
        async with self._fetching:
            if time.monotonic() >= self._stale_at:
                await self._fetch()
            elif not self._matching(key_id, algorithm) and time.monotonic() >= self._paused_until:
                await self._fetch()
                self._paused_until = time.monotonic() + _PAUSE_SECONDS
        found = self._matching(key_id, algorithm)
        if not found and self._failed:
            reason = "The token cannot be checked now: the issuer's keys are out of reach."
            raise Refusal(Cause.UNAVAILABLE, reason, retry_after=_PAUSE_SECONDS)
        return found

    def _matching(self, key_id: str | None, algorithm: str) -> list[Json]:
        return [
            key
            for key in self._keys
            if key_id in (None, key.get("kid"))
            and key.get("kty") == _KEY_TYPES[algorithm[:2]]
            and key.get("alg", algorithm) == algorithm
            and key.get("use", "sig") == "sig"
        ]

    async def _fetch(self) -> None:
        """A failure keeps the last good keys: an outage at the issuer must not lock everybody out."""
        oidc = self._oidc
        try:
            async with asyncio.timeout(_FETCH_SECONDS), httpx.AsyncClient(timeout=None) as http:
                url = oidc.jwks_url or (await http.get(oidc.discovery_url)).raise_for_status().json()["jwks_uri"]
                self._keys = [dict(key) for key in (await http.get(url)).raise_for_status().json()["keys"]]
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError, ValueError, LookupError, TypeError) as error:
            logger.warning("Cannot fetch the keys of %s (check oidc.issuer and oidc.jwks_url): %r", oidc.issuer, error)
            self._failed = True
            self._stale_at = self._paused_until = time.monotonic() + _PAUSE_SECONDS
        else:
            self._failed = False
            self._stale_at = time.monotonic() + oidc.jwks_max_age


def _claim(claims: Json, name: str) -> Any:
    """By its whole name, which may be a URL, or else by a dotted path such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    value: Any = claims
    for step in name.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _required(claims: Json, name: str) -> str:
    value = _claim(claims, name)
    if type(value) not in (str, int) or value == "":
        raise _invalid(f"it has no '{name}' claim")
    return str(value)


def _invalid(reason: str) -> Refusal:
    return Refusal(Cause.UNAUTHENTICATED, f"The token is not valid: {reason}.")
