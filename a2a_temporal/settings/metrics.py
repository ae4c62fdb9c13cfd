"""Who may read the bridge's `/metrics`."""

from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr

from .callers import one_line_key
from .section import Section


def _optional_key(secret: SecretStr | None) -> SecretStr | None:
    return None if secret is None else one_line_key(secret)


class MetricsAccess(Section):
    """`[metrics]`: a key and a port for the bridge's `/metrics`. With neither, it is open to all."""

    api_key: Annotated[SecretStr | None, AfterValidator(_optional_key)] = None
    """The key that a scraper must send. It gives access to nothing else."""
    port: int | None = Field(default=None, ge=0, le=65_535)
    """Moves `/metrics` from the bridge's port to this one. 0 takes any free port."""
    host: str = "127.0.0.1"
    """The address that `port` listens on."""
