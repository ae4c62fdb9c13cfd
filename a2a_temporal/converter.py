"""Temporal's default payload converter, extended to pydantic models and A2A types. Other types are left to it.

It writes the same bytes as Temporal's, except for a value that would be too large or too slow in that form:

- JSON over `INLINE_BYTES` is in UTF-8. Temporal's escapes make text in most scripts two or three times as long.
- A large A2A object is binary protobuf. As JSON it takes seconds to convert, inside a workflow task.

Both are among Temporal's standard encodings, so its default converter reads them.
"""

import contextlib
import json
import re
from typing import Any, cast

from google.protobuf import json_format
from google.protobuf.message import Message as Protobuf
from pydantic import BaseModel
from pydantic_core import to_json
from temporalio import converter
from temporalio.api.common.v1 import Payload

from .contracts.limits import INLINE_BYTES, LargeJson

_BINARY_FROM = 100_000
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


class _Encoder(converter.AdvancedJSONEncoder):
    """Writes pydantic models and A2A's protobuf types as JSON, also inside other values."""

    def encode(self, o: Any) -> str:
        self.ensure_ascii = False
        text = super().encode(o)
        if text.isascii() and "\x7f" not in text:
            return text
        if len(text) <= INLINE_BYTES:
            # From the text, because `o` may hold an iterator, which can be written only once.
            escaped = json.dumps(json.loads(text), separators=(",", ":"))
            if len(escaped) <= INLINE_BYTES:
                return escaped
        return _HALF_CHARACTER.sub(lambda half: f"\\u{ord(half[0]):04x}", text)

    def default(self, o: Any) -> Any:
        if isinstance(o, BaseModel):
            return o.model_dump(mode="json", by_alias=_reads_its_aliases(type(o)), round_trip=True)
        if _is_a2a(type(o)):
            return json_format.MessageToDict(o)
        return super().default(o)


class _Decoder(converter.JSONTypeConverter):
    """Reads them back from JSON, where a type hint names one."""

    def to_typed_value(self, hint: type, value: Any) -> Any:
        if isinstance(hint, type) and issubclass(hint, BaseModel):
            return hint.model_validate_json(json.dumps(value), by_alias=True, by_name=True)
        if _is_a2a(hint):
            return json_format.ParseDict(value, cast(Protobuf, hint()), ignore_unknown_fields=True)
        return converter.JSONTypeConverter.Unhandled


class _Json(converter.JSONPlainPayloadConverter):
    """The `json/plain` converter with that encoder and decoder."""

    def __init__(self) -> None:
        super().__init__(encoder=_Encoder, custom_type_converters=[_Decoder()])

    def to_payload(self, value: Any) -> Any:
        if isinstance(value, LargeJson) or (type(value) is str and len(value) > INLINE_BYTES):
            # Several times quicker, so other workflows wait less for the interpreter. It refuses half a character.
            with contextlib.suppress(ValueError):
                return Payload(metadata={"encoding": self.encoding.encode()}, data=to_json(value))
        # Given a model itself, the default converter warns that it cannot convert one.
        return super().to_payload(_Encoder().default(value) if isinstance(value, BaseModel) else value)


class _JsonProto(converter.JSONProtoPayloadConverter):
    """Passes a large A2A object on to the binary converter, which is next in line."""

    def to_payload(self, value: Any) -> Any:
        # Numbers are longer in binary, so an object that does not fit a history that way may still fit as JSON.
        if _is_a2a(type(value)) and _BINARY_FROM <= value.ByteSize() <= INLINE_BYTES:
            return None
        return super().to_payload(value)


class PayloadConverter(converter.CompositePayloadConverter):
    """Temporal's default converters, with ours in place of the two that write JSON."""

    def __init__(self) -> None:
        defaults = converter.DefaultPayloadConverter.default_encoding_payload_converters
        super().__init__(*(_OURS.get(one.encoding, one) for one in defaults))


_OURS = {one.encoding: one for one in (_Json(), _JsonProto())}


def _is_a2a(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, Protobuf) and hint.DESCRIPTOR.file.name.endswith("a2a.proto")


def _reads_its_aliases(model: type[BaseModel]) -> bool:
    """An alias that is only written would lose its field on the way back."""
    return all(field.serialization_alias in (None, field.validation_alias) for field in model.model_fields.values())
