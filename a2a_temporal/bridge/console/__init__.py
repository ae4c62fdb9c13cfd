"""The pages at `/console`: the bridge's own callers and rules, in a browser."""

from .routes import console

__all__ = ["console"]
