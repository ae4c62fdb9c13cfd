"""A task in words."""

import json
from datetime import datetime

from ...protocol.parts import EXTENSION, Json, Part, media_type
from ...protocol.states import State
from ..output import one_line


def state_of(task: Json) -> State:
    return State.from_wire(task["status"]["state"])


def extension(task: Json) -> Json:
    """Of a task or a status update."""
    ours: Json = task.get("metadata", {}).get(EXTENSION, {})
    return ours


def standing(task: Json) -> str:
    """The state, with whatever qualifies it."""
    ours = extension(task)
    marks = {"stalled": "stalled", "queued": "queued", "flagged": "flagged"}
    if state_of(task) is not State.CANCELED:
        marks["cancelRequested"] = "cancel requested"
    notes = [word for key, word in marks.items() if ours.get(key)]
    if assignee := ours.get("question", {}).get("assignee"):
        notes.insert(0, f"for {one_line(assignee)}")
    return f"{state_of(task)} ({', '.join(notes)})" if notes else str(state_of(task))


def status_text(task: Json) -> str:
    return content(task["status"].get("message", {}).get("parts", []), "\n")


def status_line(task: Json) -> str:
    ours = extension(task)
    progress = ours.get("progress", {}) if state_of(task) is State.WORKING else {}
    details = [progress["step"]] if "step" in progress else []
    details += [f"{progress['percent']:.0f}%"] if "percent" in progress else []
    details += [delegation(each) for each in ours.get("delegations", ()) if state_of(task) is State.WORKING]
    text = " ".join(filter(None, [status_text(task), f"[{', '.join(details)}]" if details else ""]))
    # Later lines are indented, so that none can pass for a status of its own.
    return f"{standing(task)}: {text}".replace("\n", "\n  ") if text else standing(task)


def delegation(call: Json) -> str:
    return f"{call['remote']} {call.get('state', 'contacting')}{' (stale)' if call.get('stale') else ''}"


def content(parts: list[Part], separator: str = "") -> str:
    """Text chunks run on. Data and files take lines of their own."""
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
    return f"[{one_line(part.get('filename', 'file'))}, {media_type(part)}, {where}]"
