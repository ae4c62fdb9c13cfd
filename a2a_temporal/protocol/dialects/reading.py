"""Messages and events of any version, as clients really write them, read into A2A 1.0."""

import base64
from typing import Any, cast

from ..digests import digest
from ..parts import Json, Message, Part
from ..states import State
from .fields import Fields, present

UNSPECIFIED = "TASK_STATE_UNSPECIFIED"

WRAPPED = "data_part_compat"
"""Before 1.0, data had to be an object. The official SDKs wrap other values as {"value": ...} and set this mark."""

_CONTENTS = ("text", "raw", "url", "data", "file")
_ROLES = {"user": "ROLE_USER", "1": "ROLE_USER", "agent": "ROLE_AGENT", "2": "ROLE_AGENT"}
_NUMBERED = "SUBMITTED WORKING COMPLETED FAILED CANCELED INPUT_REQUIRED REJECTED AUTH_REQUIRED"
_STATES = (
    {state.name: state for state in State}
    | {str(number): State[name] for number, name in enumerate(_NUMBERED.split(), 1)}  # ProtoJSON allows enum numbers
    | {"CANCELLED": State.CANCELED}
)
_URL_SAFE = str.maketrans("-_", "+/", " \t\r\n=")


def read_state(value: Any) -> State | None:
    return _STATES.get(str(value).strip().upper().replace("-", "_").removeprefix("TASK_STATE_"))


def read_message(value: Any, path: str = "message", *, role: str = "ROLE_USER", message_id: str = "") -> Message:
    """`role` and `message_id` stand in for missing ones; by default the id is a digest of the parts."""
    fields = Fields(value, path)
    if "role" in fields:
        role = _ROLES.get(str(fields.values["role"]).strip().lower().removeprefix("role_"), "")
        if not role:
            raise fields.fault("role", "must be ROLE_USER (before A2A 1.0: user)")
    parts = _parts(fields, fields.first("parts", "content"))
    if not parts:
        raise fields.fault("parts", "at least one part is needed")
    message = {"messageId": fields.id("messageId") or message_id or digest(parts)[:32], "role": role, "parts": parts}
    optional = present(
        contextId=fields.id("contextId"),
        taskId=fields.id("taskId"),
        metadata=fields.get("metadata", dict),
        extensions=fields.texts("extensions"),
        referenceTaskIds=fields.texts("referenceTaskIds"),
    )
    return cast(Message, message | optional)


def _parts(fields: Fields, name: str) -> list[Part]:
    return [_part(value, path) for value, path in fields.items(name)]


def read_event(value: Any) -> Json:
    """A result or stream event of any version, bare or wrapped, in its 1.0 wrapper.

    A state that A2A does not define reads as TASK_STATE_UNSPECIFIED. Messages and artifacts without parts are left out
    of a task; only an artifact update can have an empty list of parts.
    """
    fields = Fields(value, "result")
    kind = fields.text(fields.first("kind", "type"))
    for wrapper, tag, read in _EVENTS:
        if kind == tag:
            return {wrapper: read(fields)}
    if "status" not in fields:
        for wrapper, _, read in _EVENTS:
            if wrapper in fields:
                return {wrapper: read(fields.child(wrapper))}
    if "artifact" in fields:
        return {"artifactUpdate": _artifact_update(fields)}
    if "parts" in fields:
        return {"message": _reply(fields)}
    if "status" not in fields:
        raise fields.fault("", "must be a task, a message, a status update or an artifact update")
    if "final" in fields or "id" not in fields:
        return {"statusUpdate": _status_update(fields)}
    return {"task": _task(fields)}


def _part(value: Any, path: str) -> Part:
    fields = Fields(value, path)
    contents = [name for name in _CONTENTS if name in fields]
    if len(contents) > 1:  # typed clients write every field, with the unused ones empty
        contents = [name for name in contents if fields.values[name] not in ("", {})] or contents[:1]
    if not contents and "data" in value and fields.values.get(fields.first("kind", "type"), "data") == "data":
        contents = ["data"]  # null is a JSON value like any other
    if len(contents) != 1:
        raise fields.fault("", "a part holds exactly one of text, raw, url and data (before A2A 1.0: text, file, data)")
    metadata = fields.get("metadata", dict)
    part: Json
    match contents[0]:
        case "file":
            part = _file(fields.child("file"))
        case "raw":
            part = {"raw": _base64(fields, "raw")}
        case "data":
            part = {"data": fields.values.get("data")}
            if metadata and metadata.get(WRAPPED) is True and isinstance(part["data"], dict):
                part = {"data": part["data"].get("value")}
                metadata = {key: item for key, item in metadata.items() if key != WRAPPED}
        case name:
            part = {name: fields.text(name)}
    media_type = fields.text(fields.first("mediaType", "mimeType"))
    return cast(Part, part | present(filename=fields.text("filename"), mediaType=media_type, metadata=metadata))


def _file(file: Fields) -> Json:
    inline = file.first("bytes", "fileWithBytes")
    linked = file.first("uri", "fileWithUri", "url")
    if file.text(linked) and not file.text(inline):
        content = {"url": file.text(linked)}
    elif inline in file and not file.text(linked):
        content = {"raw": _base64(file, inline)}
    else:
        raise file.fault("", "a file holds exactly one of bytes and uri")
    return content | present(filename=file.text("name"), mediaType=file.text(file.first("mimeType", "mediaType")))


def _base64(fields: Fields, name: str) -> str:
    """Takes either alphabet, with or without padding and line breaks. Gives the one spelling that digests rely on."""
    given = fields.text(name)
    try:
        if not given.isascii() or "=" in given.rstrip(" \t\r\n="):
            raise ValueError("a foreign character, or padding before the end")
        text = given.translate(_URL_SAFE)
        return base64.b64encode(base64.b64decode(text + "=" * (-len(text) % 4), validate=True)).decode()
    except ValueError:
        raise fields.fault(name, "must be base64") from None


def _reply(fields: Fields) -> Json:
    return dict(read_message(fields.values, fields.path, role="ROLE_AGENT"))


def _has_parts(fields: Fields) -> bool:
    return bool(fields.values.get(fields.first("parts", "content")))


def _status(fields: Fields) -> Json:
    if isinstance(fields.values.get("status"), str):
        status = Fields({"state": fields.values["status"]})
    else:
        status = fields.child("status")
    state = read_state(status.values.get("state"))
    message = status.values.get("message", {})
    message = Fields({"parts": [{"text": message}]} if isinstance(message, str) else message, status.at("message"))
    optional = present(timestamp=status.id("timestamp"), message=_reply(message) if _has_parts(message) else None)
    return {"state": state.wire if state else UNSPECIFIED} | optional


def _artifact(fields: Fields, position: int = 0) -> Json:
    artifact_id = fields.id(fields.first("artifactId", "id", "index")) or str(position)
    return {"artifactId": artifact_id, "parts": _parts(fields, "parts")} | present(
        name=fields.text("name"),
        description=fields.text("description"),
        metadata=fields.get("metadata", dict),
        extensions=fields.texts("extensions"),
    )


def _context(fields: Fields) -> Json:
    context_id = fields.id(fields.first("contextId", "sessionId"))
    return {"contextId": context_id} | present(metadata=fields.get("metadata", dict))


def _task(fields: Fields) -> Json:
    if not fields.id("id"):
        raise fields.fault("id", "is required")
    artifacts = [_artifact(Fields(*item), position) for position, item in enumerate(fields.items("artifacts"))]
    history = [Fields(*item) for item in fields.items("history")]
    task = {"id": fields.id("id"), "status": _status(fields)} | _context(fields)
    return task | present(
        artifacts=[artifact for artifact in artifacts if artifact["parts"]],
        history=[_reply(message) for message in history if _has_parts(message)],
    )


def _status_update(fields: Fields) -> Json:
    return {"taskId": fields.id(fields.first("taskId", "id")), "status": _status(fields)} | _context(fields)


def _artifact_update(fields: Fields) -> Json:
    artifact = fields.child("artifact")
    flags = {name: bool(fields.flag(name) or artifact.flag(name)) for name in ("append", "lastChunk")}
    update = {"taskId": fields.id(fields.first("taskId", "id")), "artifact": _artifact(artifact)}
    return update | flags | _context(fields)


_EVENTS = (
    ("task", "task", _task),
    ("statusUpdate", "status-update", _status_update),
    ("artifactUpdate", "artifact-update", _artifact_update),
    ("message", "message", _reply),
)
