"""Calls to remote agents, from the workflow's side.

`RemoteAgent` starts a `Delegation`. That offers the work to one remote at a time, as a `Placement`, which runs the
activities in `activities.remote.calls`.
"""

from .delegation import Delegation
from .errors import RemoteTaskFailed
from .messages import RemoteQuestion, Verbatim
from .remote_agent import RemoteAgent

__all__ = ["Delegation", "RemoteAgent", "RemoteQuestion", "RemoteTaskFailed", "Verbatim"]
