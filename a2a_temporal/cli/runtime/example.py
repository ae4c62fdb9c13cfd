"""The bundled example, as `dev` and `demo` host it."""

import contextlib

from ...bridge.listening import listening
from ...devserver.server import free_port
from ...example.fraud import Think, a_second, fraud_app

TARGET = "a2a_temporal.example.expenses"


def fraud_agent(think: Think = a_second) -> contextlib.AbstractAsyncContextManager[str]:
    """Serves the example's fraud agent on loopback, and gives its address."""
    port = free_port()
    return listening(fraud_app(f"http://127.0.0.1:{port}", think), port=port)
