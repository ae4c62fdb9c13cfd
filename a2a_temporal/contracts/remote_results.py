"""Finds the result in what a remote sent, and checks it."""

import json
import re
from typing import Any, cast

from a2a import types as sdk
from google.protobuf import json_format

from ..protocol import answers
from ..protocol.digests import content, sha256
from ..protocol.errors import Refusal
from ..protocol.parts import Json, Message, Part, text_of
from ..protocol.values import from_message
from .remote_cursor import extension_of, last_said

_RETURNED = re.compile(r"result(-\d+)?")
_DIGEST = re.compile(r"[0-9a-fA-F]{64}")


class InvalidResult(Exception):
    """The remote's result is not what the workflow asked for. The message says how."""


def outputs(reply: Json) -> list[list[Part]]:
    """The parts of a bare message, or of each artifact of a task, or else of the last thing that the agent said."""
    if "parts" in reply:
        return [reply["parts"]]
    if reply.get("artifacts"):
        return [artifact["parts"] for artifact in reply["artifacts"]]
    said = last_said(reply)
    return [said] if said else []


def digest_of(reply: Json) -> str:
    return sha256([part for parts in outputs(reply) for part in parts])


def flaw_of(reply: Json) -> str | None:
    """How the result differs from the digests that came with it, if it does."""
    artifacts = {artifact["artifactId"]: artifact for artifact in reply.get("artifacts", ())}
    manifest = extension_of(reply, "receipt").get("artifacts")
    stated = [
        (str(entry.get("artifactId")), entry.get("sha256"))
        for entry in (manifest if isinstance(manifest, list) else ())
        if isinstance(entry, dict)
    ]
    # Outside our extension, only text and bytes have one obvious digest.
    stated += [
        (key, artifact.get("metadata", {}).get("sha256"))
        for key, artifact in artifacts.items()
        if all("text" in part or "raw" in part for part in artifact["parts"])
    ]
    for key, expected in stated:
        if not (isinstance(expected, str) and _DIGEST.fullmatch(expected)):
            continue
        if key not in artifacts:
            return f"The receipt lists the artifact '{key[:100]}', which is missing."
        if sha256(artifacts[key]["parts"]) != expected.lower():
            return f"The artifact '{key[:100]}' does not match its SHA-256 digest."
    return None


def read_result(reply: Json, returns: Any) -> Any:
    if returns is None or returns is type(None):
        return None
    if returns is sdk.Task and "status" in reply:
        try:
            return json_format.ParseDict(reply, sdk.Task(), ignore_unknown_fields=True)
        except json_format.ParseError as error:  # Such as a timestamp with no zone.
            raise InvalidResult(f"The remote's task does not fit a2a.types.Task: {error}") from None
    if returns is sdk.Task:
        raise InvalidResult("The remote answered with a message and made no task.")
    found = outputs(reply)
    # One of our own agents names the artifact that its `run` returned.
    returned = [each["parts"] for each in reply.get("artifacts", ()) if _RETURNED.fullmatch(each["artifactId"])]
    if returned and extension_of(reply):
        found = returned[-1:]
    everything = [part for parts in found for part in parts]
    if returns is str:
        return _text(found)
    if not found:
        raise InvalidResult("The remote completed its task with no result.")
    if returns is bytes:
        return content([part for part in everything if "raw" in part] or everything)
    try:
        if returns is sdk.Message:
            message = reply if "parts" in reply else {"messageId": "", "role": "ROLE_AGENT", "parts": everything}
            return from_message(cast(Message, message), returns, "result")
        return _typed(found, returns)
    except Refusal as refusal:
        raise InvalidResult(refusal.message) from None
    except json_format.ParseError as error:
        raise InvalidResult(f"The result does not fit a2a.types.Message: {error}") from None


def _text(found: list[list[Part]]) -> str:
    # The parts of one artifact are chunks of one text.
    texts = [text_of(parts, "") for parts in found if any("text" in part for part in parts)]
    if texts:
        return "\n".join(texts)
    data = [part["data"] for parts in found for part in parts if "data" in part]
    if found and not data:
        raise InvalidResult("The result is a file, not text. Ask for it with returns=bytes or returns=Message.")
    return "\n".join(each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in data)


def _typed(found: list[list[Part]], returns: Any) -> Any:
    """The newest data part that fits. Text is read only where there is no data, which it usually just describes."""
    candidates: list[list[Part]] = [[part] for parts in found for part in parts if "data" in part]
    if not candidates:
        candidates = [[{"text": text_of(parts, "")}] for parts in found if text_of(parts, "")]
    refusals = []
    for parts in reversed(candidates or found):
        try:
            return answers.read(parts, returns, "result")
        except Refusal as refusal:
            refusals.append(refusal)
    raise refusals[0]
