"""A JSON object that someone else wrote, read one field at a time."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

from ..errors import Cause, Refusal
from ..parts import Json

T = TypeVar("T")

_SNAKE = re.compile(r"_([a-z])")
_LONGEST_NAME = 40  # No field of the protocol has a longer one.
_KINDS: dict[type, str] = {str: "a string", bool: "true or false", dict: "an object", list: "a list"}
_FLAGS = {"true": True, "false": False}


class Fields:
    """Takes snake_case for camelCase and null for absent, and knows where it is, so that an error can name the field.

    Only the protocol's own keys are respelled. What is inside `data` and `metadata` is never touched.
    """

    __slots__ = ("path", "values")

    def __init__(self, value: Any, path: str = "") -> None:
        self.path = path
        if not isinstance(value, dict):
            raise self.fault("", "must be an object")
        self.values: Json = {}
        for key, item in value.items():
            if item is None:
                continue
            respelled = "_" in key and len(key) <= _LONGEST_NAME
            name = _SNAKE.sub(lambda match: match[1].upper(), key) if respelled else key
            if self.values.setdefault(name, item) is not item and self.values[name] != item:
                raise self.fault(name[:100], "is given in two spellings with different values")

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def fault(self, name: str, reason: str) -> Refusal:
        return Refusal(Cause.INVALID_PARAMS, f"Invalid {self.at(name) or 'params'}: {reason}")

    def at(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path and name else self.path or name

    def first(self, *names: str) -> str:
        """The first of these names that is present, or else the first."""
        return next((name for name in names if name in self.values), names[0])

    def get(self, name: str, kind: type[T]) -> T | None:
        value = self.values.get(name)
        if value is None or isinstance(value, kind):
            return value
        raise self.fault(name, f"must be {_KINDS[kind]}")

    def text(self, name: str) -> str:
        return self.get(name, str) or ""

    def texts(self, name: str) -> list[str]:
        value = self.values.get(name, [])
        values = [value] if isinstance(value, str) else value
        if not isinstance(values, list) or not all(isinstance(item, str) for item in values):
            raise self.fault(name, "must be a list of strings")
        return values

    def id(self, name: str) -> str:
        """An identifier, which people also type as a number. Empty means absent, as in protobuf."""
        value = self.values.get(name)
        return str(value) if type(value) is int else self.text(name)

    def flag(self, name: str) -> bool | None:
        value = self.values.get(name)
        if isinstance(value, str) and value.lower() in _FLAGS:  # as a query string has it
            return _FLAGS[value.lower()]
        return self.get(name, bool)

    def count(self, name: str) -> int | None:
        value = self.values.get(name)
        if value is None:
            return None
        # ProtoJSON allows "5" and 5.0 for 5.
        if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,10}", value):
            value = int(value)
        if type(value) not in (int, float) or not 0 <= value < 2**31 or value != int(value):
            raise self.fault(name, f"must be a whole number from 0 to {2**31 - 1}")
        return int(value)

    def child(self, name: str) -> "Fields":
        return Fields(self.values.get(name, {}), self.at(name))

    def items(self, name: str) -> Iterator[tuple[Any, str]]:
        """Each item of a list with its path. A lone object stands for a list of one."""
        value = self.values.get(name)
        values = [value] if isinstance(value, dict) else self.get(name, list) or []
        path = self.at(name)
        return ((item, f"{path}.{index}") for index, item in enumerate(values))


def present(**values: Any) -> Json:
    """The values that say something: A2A leaves out a field that is empty."""
    return {name: value for name, value in values.items() if value}
