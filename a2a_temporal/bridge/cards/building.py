"""An agent's card, in the shape of A2A 1.0."""

from ...journal.callers import Caller
from ...protocol.dialects.fields import present
from ...protocol.parts import EXTENSION, Json
from ..addresses import host_of
from ..bridge import Bridge
from ..tasks.handler import AgentHandler

_BORROWED = (
    "name",
    "description",
    "version",
    "provider",
    "documentationUrl",
    "iconUrl",
    "defaultInputModes",
    "defaultOutputModes",
    "skills",
)


def url_of(handler: AgentHandler, base_url: str) -> str:
    return f"{base_url}/agents/{handler.definition.name}"


async def card_of(bridge: Bridge, handler: AgentHandler, base_url: str, caller: Caller | None = None) -> Json:
    """For a caller, the extended card: it also says who they are here, and which role starting a task needs."""
    agent = handler.definition
    params = {"dedupe": bridge.settings.dedupe} | present(
        inputSchema=agent.input_schema,
        outputSchema=agent.output_schema,
        schemaVersion=agent.schema_version,
        serviceLevels=agent.service_levels,
        maxPayload=agent.max_payload,
    )
    if caller:
        params["caller"] = {"name": caller.name} | present(tenant=caller.tenant, roles=list(caller.roles))
        params |= present(requiredRole=agent.role)
    about = "Deduplicated sends, resumable streams, typed questions, escalation and receipts."
    card: Json = {
        "name": agent.name,
        "description": agent.description or f"The {agent.name} agent.",
        "version": agent.version,
        "supportedInterfaces": _interfaces(bridge, handler, base_url),
        "capabilities": {
            "streaming": True,
            "pushNotifications": handler.webhooks.enabled,
            "extendedAgentCard": not bridge.authenticator.open,
            "extensions": [{"uri": EXTENSION, "description": about, "params": params}],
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
        card |= present(**{name: borrowed.get(name) for name in _BORROWED})
    return card


def signed(bridge: Bridge, card: Json) -> Json:
    return bridge.signer.sign(card) if bridge.signer else card


def _interfaces(bridge: Bridge, handler: AgentHandler, base_url: str) -> list[Json]:
    url = url_of(handler, base_url)
    interfaces = [{"url": url, "protocolBinding": each, "protocolVersion": "1.0"} for each in ("JSONRPC", "HTTP+JSON")]
    if bridge.grpc_port:
        address = bridge.settings.grpc.public_address or f"{host_of(base_url)}:{bridge.grpc_port}"
        # gRPC has no paths. Clients repeat an interface's tenant in each request, so it can name the agent.
        tenant = handler.definition.name
        interfaces.append({"url": address, "protocolBinding": "GRPC", "tenant": tenant, "protocolVersion": "1.0"})
    return [*interfaces, {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "0.3"}]
