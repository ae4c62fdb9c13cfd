"""What the journal keeps of a push notification config."""

from typing import Literal

from .record import Record


class Webhook(Record):
    id: str
    url: str
    owner: str
    """The name of the caller who registered it."""
    dialect: Literal["1.0", "0.3", "0.1"] = "1.0"
    scheme: str | None = None
    sealed: str | None = None
    """The token and the credentials, sealed with `secret_key`."""
    gave_up: bool = False
