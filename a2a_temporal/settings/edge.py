"""The bridge's limits, cards and gRPC port."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ..contracts.limits import MAX_VALUES
from .section import Section


class Limits(Section):
    """`[limits]`: the sizes and rates that the bridge accepts."""

    body_bytes: int = Field(default=16 * 1024 * 1024, ge=1024, lt=2**31)
    """The largest request body."""
    nesting: int = Field(default=32, ge=8, le=128)
    """Levels of objects and lists in a request's parameters. The default is the most that protobuf types can hold."""
    values: int = Field(default=100_000, ge=100, le=MAX_VALUES)
    """The most JSON values in one request: numbers, strings, lists, objects and so on."""
    parts: PositiveInt = 1_000
    """The most parts in one message."""
    open_streams: PositiveInt = 5_000
    """The most streams that one bridge keeps open."""
    requests_per_second: PositiveFloat = 1_000
    """For each caller, on each bridge. Ten seconds' worth may come at once."""
    keep_alive_seconds: PositiveFloat = 15
    """Seconds between keep-alives on a quiet stream."""
    slow_subscriber_seconds: PositiveFloat = 30
    """A subscriber that takes nothing for this long is dropped."""


class Cards(Section):
    """`[cards]`: how agent cards are cached and signed."""

    max_age: NonNegativeInt = 300
    """Seconds for which a client may cache a card."""
    older_keys: bool = True
    """Whether a client that states no version gets the keys of 0.3 too. A strict 1.0 validator refuses them."""
    signing_key: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    """A file with the private key, in PEM, that signs the cards."""
    key_id: str | None = None
    """The signature's `kid`. Default: a digest of the public key."""


class Grpc(Section):
    """`[grpc]`: where the gRPC binding listens."""

    port: int | None = Field(default=None, ge=0, le=65_535)
    """Turns gRPC on. 0 takes any free port."""
    public_address: str | None = Field(default=None, pattern=r"^[^\s/]+:[0-9]{1,5}$")
    """HOST:PORT for the card. Default: the host that the card was asked from, and `port`."""
    certificate: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    """A file with the certificate chain, in PEM. With it, the port takes only TLS."""
    private_key: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    """A file with its key, in PEM and with no passphrase. Default: the certificate's file."""

    @model_validator(mode="after")
    def _key_has_certificate(self) -> "Grpc":
        if self.private_key and not self.certificate:
            raise ValueError("private_key needs certificate, or the port would be served without TLS")
        return self
