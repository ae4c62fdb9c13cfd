"""Test your agents on a real Temporal server, over real sockets."""

from ..cli.server import TemporalServer
from .serving import Served, serve

__all__ = ["Served", "TemporalServer", "serve"]
