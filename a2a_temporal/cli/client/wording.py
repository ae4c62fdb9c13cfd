"""Reads a task's JSON, and describes it in text for the terminal."""

import json
from datetime import datetime

from ...protocol.parts import EXTENSION, Json, Part, media_type
from ...protocol.states import State
from ..output import one_line


def state_of(task: Json) -> State:
    return State.from_wire(task["status"]["state"])


def extension(task: Json) -> Json:
    """What our extension adds to the metadata of a task or a status update."""
    details: Json = task.get("metadata", {}).get(EXTENSION, {})
    return details


def assignee_of(task: Json) -> str:
    """The role that the open question is assigned to. Empty if there is no question, or it is for the owner."""
    return one_line(extension(task).get("question", {}).get("assignee") or "")


def state_label(task: Json) -> str:
    """The state, and notes on it, as in `working (stalled, flagged)`."""
    marks = {"unreadable": "unreadable", "stalled": "stalled", "queued": "queued", "flagged": "flagged"}
    if state_of(task) is not State.CANCELED:
        marks["cancelRequested"] = "cancel requested"
    notes = [word for key, word in marks.items() if extension(task).get(key)]
    if assignee_of(task):
        notes.insert(0, f"for {assignee_of(task)}")
    return f"{state_of(task)} ({', '.join(notes)})" if notes else str(state_of(task))


def status_text(task: Json) -> str:
    return content(task["status"].get("message", {}).get("parts", []), "\n")


def status_line(task: Json) -> str:
    details = extension(task) if state_of(task) is State.WORKING else {}
    progress = details.get("progress", {})
    notes = [progress["step"]] if "step" in progress else []
    notes += [f"{progress['percent']:.0f}%"] if "percent" in progress else []
    notes += map(delegation, details.get("delegations", ()))
    text = " ".join(filter(None, [status_text(task), f"[{', '.join(notes)}]" if notes else ""]))
    # Later lines are indented, so that none can pass for a status of its own.
    return f"{state_label(task)}: {text}".replace("\n", "\n  ") if text else state_label(task)


def delegation(call: Json) -> str:
    return f"{call['remote']} {call.get('state', 'contacting')}{' (stale)' if call.get('stale') else ''}"


def content(parts: list[Part], separator: str = "") -> str:
    """Parts as text. Adjacent text parts are joined by `separator`; data and files take lines of their own."""
    pieces: list[str] = []
    for before, part in zip([None, *parts], parts, strict=False):
        if before:
            pieces.append(separator if "text" in before and "text" in part else "\n")
        pieces.append(_part(part))
    return "".join(pieces)


def expected(schema: Json | None) -> str:
    """A short hint at the answers that fit."""
    schema = schema or {}
    if "enum" in schema:
        return "/".join(map(str, schema["enum"]))
    if "properties" in schema:
        return f"JSON with {', '.join(schema['properties'])}"
    words = {"boolean": "yes/no", "integer": "a whole number", "number": "a number", "array": "a JSON list"}
    return str(schema.get("format") or words.get(str(schema.get("type")), ""))


def local_time(stamp: str) -> str:
    return datetime.fromisoformat(stamp).astimezone().strftime("%Y-%m-%d %H:%M")


def _part(part: Part) -> str:
    if "text" in part:
        return part["text"]
    if "data" in part:
        return json.dumps(part["data"], indent=2, ensure_ascii=False)
    where = part["url"] if "url" in part else f"{len(part['raw'].rstrip('=')) * 3 // 4:,} bytes"
    return one_line(f"[{part.get('filename', 'file')}, {media_type(part)}, {where}]")
