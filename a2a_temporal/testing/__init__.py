"""Test your agents on a real Temporal server, over real sockets."""

from ..cli.server import TemporalServer
from .remote import ScriptedRemote, ScriptedTask
from .serving import Served, serve

__all__ = ["ScriptedRemote", "ScriptedTask", "Served", "TemporalServer", "serve"]
