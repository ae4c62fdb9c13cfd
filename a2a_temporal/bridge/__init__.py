"""All inbound I/O. `create_app` serves agents over A2A, by itself or mounted in another app, and
`nexus_service` serves them to other namespaces' workflows.

A request goes one way: from a binding in `transports`, past the checks of `bridge`, to the agent's handler in `tasks`,
and through `gateway` to Temporal. The reply is read back from the task's history.
"""

from ..journal.callers import Caller
from .app import create_app, nexus_service

__all__ = ["Caller", "create_app", "nexus_service"]
