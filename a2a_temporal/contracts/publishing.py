"""The entries behind `progress` and `add_artifact`, which a workflow and an activity both offer."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from ..journal import entries as e
from ..protocol.values import own_id, to_artifact


def progress_entry(text: str, step: str | None, percent: float | None, remaining: timedelta | None) -> e.Working:
    if percent is not None and not 0 <= percent <= 100:
        raise ValueError(f"percent must be from 0 to 100, not {percent}.")
    progress = e.Progress(
        step=step, percent=percent, remaining=None if remaining is None else remaining.total_seconds()
    )
    return e.Working(
        message={"messageId": "", "role": "ROLE_AGENT", "parts": [{"text": text}]},
        progress=progress if (step, percent, remaining) != (None, None, None) else None,
    )


def chunk_entry(
    value: Any,
    *,
    artifact_id: str | None,
    name: str | None,
    media_type: str | None,
    metadata: Mapping[str, Any] | None,
    append: bool,
    last_chunk: bool,
    previous_id: str | None,
    fresh_id: str,
) -> e.Chunk:
    """With no id, a chunk that appends goes to the previous artifact and any other starts a new one."""
    artifact_id = artifact_id or own_id(value) or (append and previous_id) or fresh_id
    artifact = to_artifact(value, artifact_id, name, media_type, metadata)
    return e.Chunk(artifact=artifact, append=append, last_chunk=last_chunk)
