"""An agent's card, in the shape of A2A 1.0."""

from ..dialects.fields import present
from ..journal.callers import Caller
from ..journal.parts import EXTENSION, Json
from .bridge import Bridge
from .handler import Handler

_BORROWED = (
    "description",
    "version",
    "provider",
    "documentationUrl",
    "iconUrl",
    "defaultInputModes",
    "defaultOutputModes",
    "skills",
)


def url_of(handler: Handler, base_url: str) -> str:
    return f"{base_url}/agents/{handler.declaration.name}"


async def card_of(bridge: Bridge, handler: Handler, base_url: str, caller: Caller | None = None) -> Json:
    """For a caller, the extended card: it also says who they are here, and whether they may start a task."""
    agent, url = handler.declaration, url_of(handler, base_url)
    terms = {"dedupe": bridge.settings.dedupe} | present(
        inputSchema=agent.input_schema,
        outputSchema=agent.output_schema,
        schemaVersion=agent.schema_version,
        serviceLevels=agent.service_levels,
        maxPayload=agent.max_payload,
    )
    if caller:
        terms["caller"] = {"name": caller.name} | present(tenant=caller.tenant, roles=list(caller.roles))
        terms |= present(requiredRole=agent.role)
    about = "Deduplicated sends, resumable streams, typed questions, escalation and receipts."
    card: Json = {
        "name": agent.name,
        "description": agent.description or f"The {agent.name} agent.",
        "version": agent.version,
        "supportedInterfaces": [
            {"url": url, "protocolBinding": binding, "protocolVersion": version}
            for binding, version in (("JSONRPC", "1.0"), ("HTTP+JSON", "1.0"), ("JSONRPC", "0.3"))
        ],
        "capabilities": {
            "streaming": True,
            "pushNotifications": handler.webhooks.enabled,
            "extendedAgentCard": not bridge.authenticator.open,
            "extensions": [{"uri": EXTENSION, "description": about, "params": terms}],
        },
        "defaultInputModes": agent.input_modes,
        "defaultOutputModes": agent.output_modes,
        **present(provider=agent.provider),
        **bridge.authenticator.card_security(),
    }
    own = {"id": agent.name, "name": agent.name, "description": card["description"], "tags": [agent.name]}
    card["skills"] = agent.skills or [own]
    if agent.borrowed_card:
        borrowed = await agent.borrowed_card()
        card |= present(**{name: borrowed.get(name) for name in ("name", *_BORROWED)})
    return card
