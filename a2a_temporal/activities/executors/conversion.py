"""Converts a task's messages and artifacts to the SDK's types, each only once however many turns are given it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from a2a import types as sdk
from google.protobuf import json_format
from google.protobuf.message import Message as Protobuf

from ...protocol.parts import Artifact, Json, Message, Part

ProtobufT = TypeVar("ProtobufT", bound=Protobuf)


def parsed(plain: Any, empty: ProtobufT) -> ProtobufT:
    return json_format.ParseDict(plain, empty, ignore_unknown_fields=True)


@dataclass(frozen=True)
class _ConvertedArtifact:
    """An artifact of the fold, and as much of it as has been converted."""

    source: Artifact
    value: sdk.Artifact


class TaskConverter:
    """Builds one task's `sdk.Task` for each turn. Each is a copy, which the executor may change.

    The fold never changes a message. It makes a new artifact for each chunk, and keeps the list of parts only if the
    chunk appends to it. So identity says what is new. What the latest task did not hold is forgotten.
    """

    def __init__(self) -> None:
        # By `id()`. Holding the source keeps that from being used again.
        self._messages: dict[int, tuple[Message, sdk.Message]] = {}
        self._artifacts: dict[str, _ConvertedArtifact] = {}

    def convert(self, rest: Json, history: Sequence[Message], artifacts: Sequence[Artifact]) -> sdk.Task:
        """`rest` has the task's other fields."""
        messages = [self._messages.get(id(each)) or (each, parsed(each, sdk.Message())) for each in history]
        converted = [self._artifact(each) for each in artifacts]
        self._messages = {id(pair[0]): pair for pair in messages}
        self._artifacts = {each.source["artifactId"]: each for each in converted}
        task = parsed(rest, sdk.Task())
        task.history.extend(value for _, value in messages)
        task.artifacts.extend(each.value for each in converted)
        return task

    def _artifact(self, artifact: Artifact) -> _ConvertedArtifact:
        known = self._artifacts.get(artifact["artifactId"])
        parts: list[Part] = artifact["parts"]
        if known and known.source is artifact and len(known.value.parts) == len(parts):
            return known
        value = parsed({**artifact, "parts": []}, sdk.Artifact())
        if known and known.source["parts"] is parts:
            value.parts.extend(known.value.parts)
        value.parts.extend(parsed(part, sdk.Part()) for part in parts[len(value.parts) :])
        return _ConvertedArtifact(artifact, value)
