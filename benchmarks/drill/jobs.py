"""What the clients ask for."""

from typing import Literal

from pydantic import BaseModel

CHUNKS = 12
CHUNK_PAUSE = 0.15


class Job(BaseModel):
    name: str
    kind: Literal["stream", "delegate", "approve"]
    """Each does what the one before it does, and then more."""
    remote_seconds: float
    damaged: bool = False
    """The remote's artifact does not match its digest."""
