"""Puts a task's question to the person at the terminal."""

import contextlib
import json
import sys
from typing import Any

from ...protocol.parts import Json, Part
from .connection import CONTENT_TYPE_NOT_SUPPORTED, INVALID_PARAMS, Bridge, BridgeError
from .messages import reply
from .output import note, one_line
from .wording import expected, extension


def ask(bridge: Bridge, agent: str, task: Json) -> Json | None:
    """Asks until the task takes an answer, and returns it as it then stands. None at the end of the input."""
    question = extension(task)["question"]
    while True:
        try:
            parts = _read(task, question.get("schema") or {})
        except EOFError:
            note("")
            return None
        try:
            return reply(bridge, agent, task["id"], question["id"], parts)
        except BridgeError as error:
            if error.code not in (INVALID_PARAMS, CONTENT_TYPE_NOT_SUPPORTED):
                raise
            note(str(error))


def _read(task: Json, schema: Json) -> list[Part]:
    if "escalation" in extension(task):
        return [{"text": _line("Decision", 'retry, fail, or JSON such as {"action": "result", "result": 1}')}]
    if task["status"]["state"] == "TASK_STATE_AUTH_REQUIRED":
        _line("Press Enter once you have authorized", "", optional=True)
        return [{"text": "done"}]
    if not schema.get("properties"):
        return [{"text": _line("Answer", expected(schema))}]
    data: Json = {}
    required = schema.get("required", [])
    # Temporal's converter sorts the keys of `properties`, so only `required` still has the model's own order.
    for name in dict.fromkeys([*required, *schema["properties"]]):
        optional = name not in required
        field = _resolved(schema["properties"].get(name, {}), schema)
        hint = ", ".join(filter(None, [expected(field), "optional" if optional else ""]))
        if typed := _line(name, hint, optional=optional):
            data[name] = _value(typed, field)
    return [{"data": data}]


def _resolved(field: Json, schema: Json) -> Json:
    """Sees through `X | None` and through references to the schema's own definitions."""
    choices = [each for each in field.get("anyOf", ()) if each.get("type") != "null"]
    field = choices[0] if len(choices) == 1 else field
    definition: Json = schema.get("$defs", {}).get(field.get("$ref", "").rpartition("/")[2], field)
    return definition


def _value(typed: str, field: Json) -> Any:
    if field.get("type") != "string":
        with contextlib.suppress(ValueError):
            return json.loads(typed, parse_constant=str)
    return typed


def _line(label: str, hint: str, *, optional: bool = False) -> str:
    """A stray Enter is not an answer."""
    while True:
        note(one_line(f"{label} ({hint}):" if hint else f"{label}:"), end=" ")
        if not (line := sys.stdin.readline()):
            raise EOFError
        if line.strip() or optional:
            return line.strip()
