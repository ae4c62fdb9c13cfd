"""Following a remote task until there is something to tell its workflow. `attempt.py` explains it."""
