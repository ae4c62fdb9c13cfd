"""Converts between parts and an agent's Python values, the SDK's protobuf types included."""

import base64
from collections.abc import Mapping
from typing import Any, cast

from a2a import types as sdk
from google.protobuf import json_format
from google.protobuf.message import Message as Protobuf
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from . import answers
from .errors import Cause, Refusal
from .parts import Artifact, Json, Message, Part

_LARGEST_EXACT = 2**53


def to_parts(value: Any, media_type: str | None = None) -> list[Part]:
    """Text, bytes and the SDK's parts stay what they are. Anything else becomes a data part."""
    if isinstance(value, str):
        part: Part = {"text": value}
    elif isinstance(value, bytes):
        part = {"raw": base64.b64encode(value).decode()}
    elif isinstance(value, sdk.Part):
        part = cast(Part, from_sdk(value))
    elif isinstance(value, sdk.Message | sdk.Artifact):
        return to_parts(list(value.parts) or "", media_type)
    elif isinstance(value, list) and value and all(isinstance(item, sdk.Part) for item in value):
        return [part for item in value for part in to_parts(item, media_type)]
    else:
        part = {"data": to_json(value)}
    if media_type:
        part["mediaType"] = media_type
    return [part]


def to_json(value: Any) -> Any:
    return to_jsonable_python(value, inf_nan_mode="null", bytes_mode="base64")


def to_artifact(
    value: Any,
    artifact_id: str,
    name: str | None = None,
    media_type: str | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> Artifact:
    given = from_sdk(value) if isinstance(value, sdk.Artifact) else {}
    artifact = cast(Artifact, given | {"artifactId": artifact_id, "parts": to_parts(value, media_type)})
    if name:
        artifact["name"] = name
    if metadata:
        artifact["metadata"] = to_json(dict(metadata))
    return artifact


def own_id(value: Any) -> str | None:
    """The id that an SDK artifact brings with it."""
    return value.artifact_id if isinstance(value, sdk.Artifact) else None


def from_message(message: Message, returns: Any, what: str, adapter: TypeAdapter[Any] | None = None) -> Any:
    """The message as a `returns`. Raises `Refusal`, naming the field, if it is not one."""
    if returns is sdk.Message:
        _check_exact(message, "message")
        try:
            return to_sdk(message)
        except json_format.ParseError:
            reason = "it is nested too deep for protobuf, or a file is not base64"
            raise Refusal(Cause.INVALID_PARAMS, f"Invalid {what}: {reason}.") from None
    return answers.read(message["parts"], returns, what, adapter)


def to_sdk(message: Message) -> sdk.Message:
    return json_format.ParseDict(cast(Json, message), sdk.Message(), ignore_unknown_fields=True)


def from_sdk(value: Protobuf) -> Json:
    return cast(Json, _whole_numbers(json_format.MessageToDict(value)))


def _whole_numbers(value: Any) -> Any:
    if type(value) is float:
        return int(value) if value.is_integer() and abs(value) <= _LARGEST_EXACT else value
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    return [_whole_numbers(item) for item in value] if isinstance(value, list) else value


def _check_exact(value: Any, path: str) -> None:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, (dict, list)):
            _check_exact(item, f"{path[:200]}.{key}")
        elif type(item) is int and abs(item) > _LARGEST_EXACT:
            reason = "this agent would round an integer beyond 2^53. Send it as a string."
            raise Refusal(Cause.INVALID_PARAMS, f"{f'{path}.{key}'[:200]}: {reason}")
