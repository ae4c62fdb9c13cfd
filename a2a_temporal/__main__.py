"""`python -m a2a_temporal` is the `a2a-temporal` command."""

from .cli.main import main

main()
