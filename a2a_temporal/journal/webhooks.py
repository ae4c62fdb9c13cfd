"""What the journal keeps of a push notification config."""

from datetime import datetime, timedelta
from typing import Literal, Self

from .model import JsonModel, Moment

Events = Literal["all", "status", "decisions"]

LAPSED = "the sign-in that registered it has expired (push.token_grace)"
_LONGEST_GRACE_SECONDS = 100 * 365 * 86_400  # The setting may be `inf`, which no calendar holds.


class Webhook(JsonModel):
    """One registered webhook. Its secrets are sealed."""

    id: str
    """Unique in the task. It is made from the owner and `name`, so that no caller can replace another's webhook."""
    name: str = ""
    """The id that its owner knows it by."""
    url: str
    """Only the origin if `sealed` is there: a path or a query is often a credential too."""
    owner: str
    """The name of the caller who registered it. It is told what they, with the roles they had then, may read."""
    roles: tuple[str, ...] = ()
    trusted: bool = False
    by_key: bool = False
    """Its owner is in the settings' `callers`, so a worker can tell when they lose their key or a role."""
    vouched_until: Moment | None = None
    """For any other authenticated owner: when their token expires, or when the host app last named them."""
    dialect: Literal["1.0", "0.3", "0.1"] = "1.0"
    events: Events = "all"
    scheme: str | None = None
    sealed: str | None = None
    """The whole URL, the token and the credentials, sealed with `secret_key`."""
    url_hint: str | None = None
    """12 bits of the URL's digest. Too few to confirm a guess, and enough to find it again under another key."""
    since: int = 0
    set_at: int = 0
    """The sequences of the entries that first and last set it, which the fold fills in."""
    gave_up: bool = False
    """Never true in a journal, which cannot change after the ending. Readers take it from the outbox's memo."""

    def lapses_after(self, grace: float) -> datetime | None:
        """Nobody tells us of a revoked token or session, so its webhooks last only until they must be renewed."""
        if not self.vouched_until:
            return None
        return self.vouched_until + timedelta(seconds=min(grace, _LONGEST_GRACE_SECONDS))

    def replacing(self, earlier: Self | None, sequence: int) -> Self:
        """A webhook that is set again is still owed what it was owed before."""
        return self.model_copy(update={"since": earlier.since if earlier else sequence, "set_at": sequence})
