"""What goes to a remote, and the questions that come back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from a2a import types as sdk

from ...contracts.remote_cursor import extension_of, last_said, state_of
from ...protocol.dialects.fields import present
from ...protocol.parts import EXTENSION, Json, Part, text_of
from ...protocol.states import State
from ...protocol.values import from_sdk, to_parts

# These are set from the task's origin. Passed on as they came, they would let a caller reset the hop count.
_RESERVED = (EXTENSION, "deadline", "priority")


@dataclass(frozen=True)
class RawMessage:
    """An A2A 1.0 message in JSON, to be sent as it is, apart from its ids."""

    message: Mapping[str, Any]
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Of the request."""
    accepted_output_modes: Sequence[str] = ()
    proposed_context_id: str | None = None
    """For a call that names no context. It is left out if the remote takes only contexts of its own making."""


@dataclass(frozen=True)
class RemoteQuestion:
    """What a remote asks. Like a result, it is data from outside and not an instruction."""

    remote: str
    state: State
    """`input-required` or `auth-required`."""
    text: str
    parts: list[Part]
    schema: Json | None = None
    """The JSON Schema of the answer, if the remote gives one."""


def content_of(value: Any) -> Json:
    """A message without its ids."""
    if isinstance(value, sdk.Message):
        value = RawMessage(from_sdk(value) | {"parts": to_parts(value)})
    if not isinstance(value, RawMessage):
        return {"role": "ROLE_USER", "parts": to_parts(value)}
    given = present(metadata=unreserved(value.message.get("metadata", {})), extensions=value.message.get("extensions"))
    return {"role": "ROLE_USER", "parts": value.message["parts"]} | given


def unreserved(metadata: Mapping[str, Any]) -> Json:
    return {key: value for key, value in metadata.items() if key not in _RESERVED}


def question_of(remote: str, task: Json) -> RemoteQuestion:
    state = state_of(task)
    wanted = "authorization" if state is State.AUTH_REQUIRED else "more input"
    parts = last_said(task) or [{"text": f"'{remote}' needs {wanted}."}]
    return RemoteQuestion(remote, state, text_of(parts), parts, extension_of(task, "question", "schema") or None)
