"""What a workflow and an activity share about publishing: the entry behind `progress`, and the pace of batches."""

import math
from datetime import timedelta

from ..journal import entries as e

SHORTEST_PAUSE = 0.1


def stream_pause(age: float) -> float:
    """Seconds between an activity's batches, `age` seconds after its first. Each batch costs two Actions.

    A tenth of a second at first, when a reader waits for a sign of life; 0.75 after 20 s; and never over 2.
    """
    return min(max(math.sqrt(age) / 6, SHORTEST_PAUSE), 2.0)


def progress_entry(text: str, step: str | None, percent: float | None, remaining: timedelta | None) -> e.Working:
    if percent is not None and not 0 <= percent <= 100:
        raise ValueError(f"percent must be from 0 to 100, not {percent}.")
    seconds = None if remaining is None else remaining.total_seconds()
    progress = e.Progress(step=step, percent=percent, remaining=seconds)
    return e.Working(
        message={"messageId": "", "role": "ROLE_AGENT", "parts": [{"text": text}]},
        progress=progress if (step, percent, remaining) != (None, None, None) else None,
    )
