"""Who may call the bridge."""

from pydantic import Field, SecretStr

from .section import Section


class ApiKey(Section):
    api_key: SecretStr
    roles: list[str] = Field(default_factory=list)
    tenant: str = ""


class Oidc(Section):
    issuer: str
    audience: str
