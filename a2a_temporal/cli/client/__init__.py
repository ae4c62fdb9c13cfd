"""A person's client for a bridge."""

from .sending import answer, send
from .steering import cancel, escalate
from .viewing import show, tasks

__all__ = ["answer", "cancel", "escalate", "send", "show", "tasks"]
