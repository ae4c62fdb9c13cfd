"""The request that `dev` prints, to paste into a shell."""

import json
import shlex
from typing import Any

from ...protocol.parts import Json
from ...workflows.api.agent import definition_of

_BY_TYPE = {"string": "Hello", "integer": 1, "number": 1, "boolean": True, "array": [], "null": None}
_DEEPEST = 8


def first_request(url: str, names: list[str], agents: list[type], anonymous: bool) -> str:
    definition = definition_of(agents[0]) if agents else None
    schema = definition.input_schema if definition else None
    part = {"data": _sample(schema, schema.get("$defs", {}), _DEEPEST)} if schema else {"text": "Hello"}
    message = {"messageId": "first", "role": "ROLE_USER", "parts": [part]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    words = ["curl", f"{url}/agents/{definition.name if definition else names[0]}"]
    words += ["-H", "Content-Type: application/json", "-H", "A2A-Version: 1.0"]
    words += [] if anonymous else ["-H", "Authorization: Bearer KEY"]
    return shlex.join([*words, "-d", json.dumps(body, separators=(",", ":"))])


def _sample(schema: Json, definitions: Json, depth: int) -> Any:
    """The schema's own example where it gives one, and otherwise a value of the right type."""
    if not depth:
        return None
    choices = schema.get("examples") or schema.get("enum")
    if choices:
        return choices[0]
    if "const" in schema:
        return schema["const"]
    if "$ref" in schema:
        return _sample(definitions[schema["$ref"].rpartition("/")[2]], definitions, depth - 1)
    members = schema.get("anyOf") or schema.get("oneOf")
    if members:
        return _sample(members[0], definitions, depth - 1)
    if "properties" in schema:
        return {key: _sample(schema["properties"][key], definitions, depth - 1) for key in schema.get("required", ())}
    return schema.get("minimum", _BY_TYPE.get(str(schema.get("type")), {}))
