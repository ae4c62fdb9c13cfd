"""Remote agents that workflows may call."""

from pydantic import SecretStr

from .section import Section


class Remote(Section):
    url: str
    bearer_token: SecretStr | None = None


class Proxy(Remote):
    """A remote that the bridge serves under its own name."""
