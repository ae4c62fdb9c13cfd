"""Identifies the person at the browser, and checks that a form came from the console.

A session is the person's own key or token in a cookie, checked anew on every request. So no replica keeps anything,
and a key that is withdrawn or a token that expires ends the session at once.
"""

import base64
import hmac
from urllib.parse import urlsplit

from cryptography.fernet import Fernet, InvalidToken
from fastapi import Request, Response

from ...journal.callers import Caller
from ...protocol.errors import Cause, Refusal
from ..bridge import Bridge

SESSION_SECONDS = 12 * 60 * 60
MAX_CREDENTIAL = 8_000

_COOKIES = [f"a2a_session_{number}" for number in range(3)]
_COOKIE_SIZE = 3_800  # A browser silently drops one over 4 KB, and some providers' tokens are longer.


class Sessions:
    """Keeps a credential in encrypted cookies, and guards forms against cross-site requests."""

    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        secret = (bridge.settings.secret_key.get_secret_value() if bridge.settings.secret_key else "").encode()
        self._cipher = Fernet(base64.urlsafe_b64encode(hmac.digest(secret, b"console session", "sha256")))
        self._form_key = hmac.digest(secret, b"console form", "sha256")

    async def caller(self, request: Request) -> Caller:
        """With no session the request's same_site headers count, which a proxy or the host app may have signed in."""
        credential = self.credential(request)
        return await self._bridge.identify(_with_bearer(request, credential) if credential else request)

    def credential(self, request: Request) -> str | None:
        try:
            return self._cipher.decrypt(_session(request), ttl=SESSION_SECONDS).decode()
        except (InvalidToken, ValueError):
            return None

    async def sign_in(self, request: Request, typed: str, response: Response) -> None:
        credential = typed.strip().strip("\"'")
        scheme, _, rest = credential.partition(" ")
        credential = rest.strip() if scheme.lower() == "bearer" else credential
        if len(credential) > MAX_CREDENTIAL:
            raise Refusal(Cause.UNAUTHENTICATED, f"A key or token has at most {MAX_CREDENTIAL:,} characters.")
        if not credential or not credential.isprintable():
            raise Refusal(Cause.UNAUTHENTICATED, "Enter a key or a token, on one line.")
        await self._bridge.identify(_with_bearer(request, credential))
        self._store(request, response, self._cipher.encrypt(credential.encode()).decode().rstrip("="))

    def sign_out(self, request: Request, response: Response) -> None:
        self._store(request, response, "")

    def form_token(self, request: Request, caller: Caller) -> str:
        bound = repr((caller.tenant, caller.name, _session(request)))
        return hmac.digest(self._form_key, bound.encode(), "sha256").hex()

    def check_token(self, request: Request, caller: Caller, token: str) -> None:
        if not hmac.compare_digest(token.encode(errors="replace"), self.form_token(request, caller).encode()):
            raise Refusal(Cause.FORBIDDEN, "The form belongs to another sign-in. Reload the page and try again.")

    def check_origin(self, request: Request) -> None:
        """Also guards the sign-in form, and a bridge where the browser is known without a session."""
        headers = request.headers
        if headers.get("sec-fetch-site"):
            same_site = headers["sec-fetch-site"] == "same-origin"
        else:  # Browsers send that header only over HTTPS and to loopback.
            hosts = (headers.get("host"), urlsplit(self._bridge.base_url(request)).netloc)
            same_site = "origin" not in headers or headers["origin"].partition("://")[2] in hosts
        if not same_site:
            raise Refusal(Cause.FORBIDDEN, "The form was sent from another site, so nothing was done.")

    def _store(self, request: Request, response: Response, sealed: str) -> None:
        secure = (request.headers.get("origin") or self._bridge.base_url(request)).startswith("https:")
        for number, name in enumerate(_COOKIES):
            piece = sealed[number * _COOKIE_SIZE : (number + 1) * _COOKIE_SIZE]
            # With no path, the browser keeps it for the console's folder, under whatever prefix it sees that.
            response.set_cookie(name, piece, max_age=None if piece else 0, path=None, secure=secure, httponly=True)


def _session(request: Request) -> str:
    sealed = "".join(request.cookies.get(name, "") for name in _COOKIES)
    return sealed + "=" * (-len(sealed) % 4)


def _with_bearer(request: Request, credential: str) -> Request:
    others = [pair for pair in request.scope["headers"] if pair[0] not in (b"authorization", b"x-api-key")]
    return Request({**request.scope, "headers": [*others, (b"authorization", f"Bearer {credential}".encode())]})
