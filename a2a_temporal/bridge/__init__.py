"""All inbound I/O. `create_app` serves agents over A2A, by itself or mounted in another app."""

from ..journal.callers import Caller
from .app import create_app

__all__ = ["Caller", "create_app"]
