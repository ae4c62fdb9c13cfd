"""The `a2a-temporal` command."""
