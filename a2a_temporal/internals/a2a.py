"""What we rely on in `a2a-sdk` beyond its documented API: how its clients read a card, and its copy of 0.3's schema."""

import copy
from typing import Any

from a2a.client.card_resolver import parse_agent_card
from a2a.compat.v0_3 import types as v03
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.json_format import MessageToDict


def card_as_parsed(card: dict[str, Any]) -> dict[str, Any]:
    """What is left of a card once the 1.0 client has parsed it."""
    return MessageToDict(parse_agent_card(copy.deepcopy(card)))


def card_as_parsed_by_v03(card: dict[str, Any]) -> dict[str, Any]:
    """What is left of a card once the 0.3 client has parsed it."""
    return v03.AgentCard.model_validate(card).model_dump(exclude_defaults=True, exclude_none=True, by_alias=True)


def v03_schema() -> FileDescriptor:
    """The protobuf schema of 0.3, which is loaded only for a remote that speaks it over gRPC."""
    from a2a.compat.v0_3.a2a_v0_3_pb2 import DESCRIPTOR

    return DESCRIPTOR
