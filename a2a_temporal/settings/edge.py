"""What the bridge accepts and how it presents itself."""

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from .section import Section


class Limits(Section):
    body_bytes: PositiveInt = 16 * 1024 * 1024
    nesting: int = Field(default=64, ge=8, le=128)
    parts: PositiveInt = 1_000
    open_streams: PositiveInt = 5_000
    requests_per_second: PositiveFloat = 1_000
    """For each caller, on each bridge. Ten seconds' worth may come at once."""
    keep_alive_seconds: PositiveFloat = 15
    slow_subscriber_seconds: PositiveFloat = 30
    """A subscriber that takes nothing for this long is dropped."""


class Cards(Section):
    max_age: NonNegativeInt = 300


class Grpc(Section):
    port: int | None = None
