"""Declares the agents that stand in front of the remotes under `[proxies]`."""

import asyncio
import logging
from typing import Any

from ...activities.remote.connections import RemoteRegistry
from ...activities.remote.faults import RemoteFault
from ...contracts import names
from ...contracts.conversations import ProxyInput
from ...protocol.dialects.fields import present
from ...protocol.digests import derived_id
from ...protocol.modes import JSON, TEXT
from ...protocol.parts import Json, Message
from ...settings import Settings
from ...settings.remotes import Proxy
from ...workflows.api.agent import AgentDefinition

logger = logging.getLogger(__name__)

_CARD_SECONDS = 3
"""The official client gives up on a card after five."""


def definitions(settings: Settings) -> list[AgentDefinition]:
    remotes = RemoteRegistry(settings)
    return [_definition(name, proxy, remotes) for name, proxy in settings.proxies.items()]


def _definition(name: str, proxy: Proxy, remotes: RemoteRegistry) -> AgentDefinition:
    async def borrowed_card() -> Json:
        """Empty while the remote has never been up: the proxy takes work meanwhile, so it still needs a card."""
        try:
            async with asyncio.timeout(_CARD_SECONDS):
                return _with_required_fields((await remotes.connect(name)).card)
        except (RemoteFault, TimeoutError) as fault:
            logger.warning("Proxy '%s' shows a plain card for now: %s.", name, str(fault) or "the remote is slow")
            return {}

    return AgentDefinition(
        name=name,
        workflow=names.PROXY_WORKFLOW,
        arguments=_arguments,
        built_in=True,
        description=f"The {name} agent.",
        # Cards often understate their modes, so the remote itself judges skill message.
        input_modes=[TEXT, JSON, "*/*"],
        output_modes=[TEXT, JSON, "*/*"],
        borrowed_card=borrowed_card,
        resume_by_context=proxy.resume_by_context,
        role=proxy.role,
    )


def _arguments(message: Message) -> list[Any]:
    return [ProxyInput(in_conversation=message["contextId"] != derived_id("context", message["taskId"])).to_dict()]


def _with_required_fields(card: Json) -> Json:
    """Our card must have what A2A requires, even where the remote's does not."""
    skills = [{"description": skill["name"], "tags": [skill["id"]]} | present(**skill) for skill in card["skills"]]
    whole_provider = len(card.get("provider", ())) == 2
    return present(**card | {"skills": skills, "provider": card["provider"] if whole_provider else None})
