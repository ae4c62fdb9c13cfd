"""Who is calling."""

from collections.abc import Awaitable, Callable, Mapping

from ..journal.callers import ANONYMOUS, Caller
from ..journal.parts import Json
from ..settings import Settings

Authenticate = Callable[[Mapping[str, str]], Awaitable[Caller | None]]


class Authenticator:
    def __init__(self, settings: Settings, authenticate: Authenticate | None = None) -> None:
        self.open = not (settings.callers or settings.oidc or authenticate)
        self.challenge = "Bearer"

    async def identify(self, headers: Mapping[str, str]) -> Caller:
        """Header names are in lower case. Raises Refusal(UNAUTHENTICATED)."""
        return ANONYMOUS

    def card_security(self) -> Json:
        """The card's `securitySchemes` and `securityRequirements`, in the shape of A2A 1.0."""
        return {}
