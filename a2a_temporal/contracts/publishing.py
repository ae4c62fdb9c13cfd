"""Builds the entry behind `progress`, which a workflow and an activity both offer."""

from datetime import timedelta

from ..journal import entries as e

TASK_ACTIVITY_HEADER = "a2a-of-task"
"""Marks an activity that a task started, and that may therefore publish."""


def progress_entry(text: str, step: str | None, percent: float | None, remaining: timedelta | None) -> e.Working:
    if percent is not None and not 0 <= percent <= 100:
        raise ValueError(f"percent must be from 0 to 100, not {percent}.")
    seconds = None if remaining is None else remaining.total_seconds()
    progress = e.Progress(step=step, percent=percent, remaining=seconds)
    return e.Working(
        message={"messageId": "", "role": "ROLE_AGENT", "parts": [{"text": text}]},
        progress=progress if (step, percent, remaining) != (None, None, None) else None,
    )
