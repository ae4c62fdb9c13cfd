"""Temporal's default payload converter, extended to pydantic models and A2A types. Other types are left to it."""

import json
from typing import Any, cast

from google.protobuf import json_format
from google.protobuf.message import Message as Protobuf
from pydantic import BaseModel
from temporalio import converter


class _Encoder(converter.AdvancedJSONEncoder):
    """Writes pydantic models and A2A's protobuf types as JSON, also inside other values."""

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
        # Given a model itself, the default converter warns that it cannot convert one.
        return super().to_payload(_Encoder().default(value) if isinstance(value, BaseModel) else value)


class PayloadConverter(converter.CompositePayloadConverter):
    """Temporal's default converters, with `_Json` in place of their JSON converter."""

    def __init__(self) -> None:
        defaults = converter.DefaultPayloadConverter.default_encoding_payload_converters
        converters = [_JSON if isinstance(one, converter.JSONPlainPayloadConverter) else one for one in defaults]
        super().__init__(*converters)


_JSON = _Json()


def _is_a2a(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, Protobuf) and hint.DESCRIPTOR.file.name.endswith("a2a.proto")


def _reads_its_aliases(model: type[BaseModel]) -> bool:
    """An alias that is only written would lose its field on the way back."""
    return all(field.serialization_alias in (None, field.validation_alias) for field in model.model_fields.values())
