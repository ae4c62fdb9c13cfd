"""What goes to a remote, and the questions that come back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from a2a import types as sdk

from ...contracts.conversations import REQUEST_METADATA
from ...contracts.reading.questions import schema_of
from ...contracts.reading.results import chosen, message_of
from ...contracts.reading.stored import Reading
from ...contracts.remote_cursor import extension_of, state_of
from ...protocol.dialects.fields import present
from ...protocol.parts import EXTENSION, Json, Message, Part, text_of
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
    """The remote's name."""
    state: State
    """`input-required` or `auth-required`."""
    text: str
    """The question as text."""
    parts: list[Part]
    """The whole question, as parts in A2A 1.0 JSON."""
    schema: Json | None = None
    """The JSON Schema of the answer, if the remote gives one. A tool confirmation has `{"type": "boolean"}`."""
    metadata: Json = field(default_factory=dict)
    """Of the message that asks."""
    extensions: list[str] = field(default_factory=list)
    """The URIs of the extensions that this message uses."""


def content_of(value: Any) -> Json:
    """A message without its ids."""
    if isinstance(value, sdk.Message):
        value = RawMessage(from_sdk(value) | {"parts": to_parts(value)})
    if not isinstance(value, RawMessage):
        return {"role": "ROLE_USER", "parts": to_parts(value)}
    return {"role": "ROLE_USER", "parts": value.message["parts"]} | passed_on(value.message)


def unreserved(metadata: Mapping[str, Any]) -> Json:
    return {key: value for key, value in metadata.items() if key not in _RESERVED}


def passed_on(message: Mapping[str, Any]) -> Json:
    """The metadata and the extensions of a message that goes from one side to the other."""
    return present(metadata=unreserved(message.get("metadata", {})), extensions=message.get("extensions"))


def answer_from(message: Message) -> RawMessage:
    """A caller's answer, without what was meant for this task."""
    metadata = message.get("metadata", {})
    request = extension_of(dict(message), REQUEST_METADATA)
    return RawMessage({**message, "metadata": _for_remote(metadata)}, _for_remote(request))


def _for_remote(metadata: Json) -> Json:
    return {key: value for key, value in unreserved(metadata).items() if key != "questionId"}


def question_of(remote: str, task: Json, reading: Reading) -> RemoteQuestion:
    state = state_of(task)
    wanted = "authorization" if state is State.AUTH_REQUIRED else "more input"
    [parts] = chosen(task, reading) or [[{"text": f"'{remote}' needs {wanted}."}]]
    schema = extension_of(task, "question", "schema") or schema_of(reading.requests)
    given = passed_on(message_of(task, reading) or {})
    return RemoteQuestion(remote, state, text_of(parts), parts, schema, **given)
