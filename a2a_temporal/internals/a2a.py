"""What we rely on in `a2a-sdk` beyond its documented API: how its clients read a card before they verify it."""

import copy
from typing import Any

from a2a.client.card_resolver import parse_agent_card
from a2a.compat.v0_3 import types as v03
from google.protobuf.json_format import MessageToDict


def card_as_parsed(card: dict[str, Any]) -> dict[str, Any]:
    """What is left of a card once the 1.0 client has parsed it."""
    return MessageToDict(parse_agent_card(copy.deepcopy(card)))


def card_as_parsed_by_v03(card: dict[str, Any]) -> dict[str, Any]:
    """What is left of a card once the 0.3 client has parsed it."""
    return v03.AgentCard.model_validate(card).model_dump(exclude_defaults=True, exclude_none=True, by_alias=True)
