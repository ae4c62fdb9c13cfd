"""One card that clients of every version can read."""

from collections.abc import Mapping

from .dialects.fields import present
from .parts import Json

_TYPES = {
    "apiKeySecurityScheme": "apiKey",
    "httpAuthSecurityScheme": "http",
    "oauth2SecurityScheme": "oauth2",
    "openIdConnectSecurityScheme": "openIdConnect",
    "mtlsSecurityScheme": "mutualTLS",
}


def for_every_version(card: Json) -> Json:
    """A 1.0 card with the keys of 0.3, 0.2 and the first draft beside its own."""
    schemes = {name: scheme | _flat(scheme) for name, scheme in card.get("securitySchemes", {}).items()}
    security = [
        {name: scopes.get("list", []) for name, scopes in requirement["schemes"].items()}
        for requirement in card.get("securityRequirements", ())
    ]
    older = {"url": card["supportedInterfaces"][0]["url"], "protocolVersion": "0.3.0", "preferredTransport": "JSONRPC"}
    older |= present(
        securitySchemes=schemes,
        security=security,
        supportsAuthenticatedExtendedCard=card["capabilities"].get("extendedAgentCard"),
        authentication={"schemes": list(schemes)} if schemes else None,
    )
    return card | older


def _flat(scheme: Json) -> Json:
    [(kind, fields)] = scheme.items()
    return {"type": _TYPES[kind]} | {"in" if name == "location" else name: value for name, value in fields.items()}


def version_text(headers: Mapping[str, str], query: Mapping[str, str]) -> str:
    stated = headers.get("a2a-version") or query.get("A2A-Version") or query.get("a2a-version") or ""
    return stated.partition(",")[0].strip()  # A gateway that adds its own leaves two.
