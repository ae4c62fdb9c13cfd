"""Between gRPC's messages and the JSON that the rest of the bridge speaks. Protobuf holds every number as a double."""

from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message

from ...protocol.errors import Cause, Refusal
from ...protocol.parts import Json

_EXACT = 2**53
_LARGEST_INTEGER = 2**64  # Beyond it, a double is a measurement more often than an identifier.


def read(wire: bytes, kind: type[Message]) -> Json:
    try:
        value = json_format.MessageToDict(kind.FromString(wire))
    except DecodeError:
        said = f"The request is not a {kind.DESCRIPTOR.name}, or is nested deeper than protobuf allows."
        raise Refusal(Cause.INVALID_PARAMS, said) from None
    except (json_format.Error, ValueError) as error:  # NaN, or a time outside the calendar.
        raise Refusal(Cause.INVALID_PARAMS, f"Invalid params: {str(error)[:300]}") from None
    return dict(_with_integers(value, ()))


def write(value: Json, kind: type[Message]) -> bytes:
    try:
        wire = json_format.ParseDict(_with_strings(value), kind(), ignore_unknown_fields=True).SerializeToString()
        kind.FromString(wire)  # Protobuf writes deeper messages than it reads.
    except (json_format.ParseError, DecodeError) as error:
        if isinstance(error, json_format.ParseError) and "too deep" not in str(error):
            raise
        said = "The reply holds data that is nested deeper than protobuf allows. Read the task over HTTP."
        raise Refusal(Cause.UNSUPPORTED_OPERATION, said) from None
    return wire


def _with_integers(value: Any, path: tuple[object, ...]) -> Any:
    if isinstance(value, dict):
        return {key: _with_integers(each, (*path, key)) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_integers(each, (*path, index)) for index, each in enumerate(value)]
    if not isinstance(value, float) or not value.is_integer() or abs(value) > _LARGEST_INTEGER:
        return value
    if abs(value) >= _EXACT:  # The client's library may have rounded it already, and nothing tells.
        field = ".".join(map(str, path))[:200]
        raise Refusal(Cause.INVALID_PARAMS, f"Invalid {field}: gRPC rounds integers from 2^53. Send it as a string.")
    return int(value)


def _with_strings(value: Any) -> Any:
    """An integer that a double would round goes as its digits. A refusal would hide a task that was accepted."""
    if isinstance(value, dict):
        return {key: _with_strings(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_strings(each) for each in value]
    return str(value) if isinstance(value, int) and abs(value) >= _EXACT else value
