"""One call to a remote agent, from the workflow's side. `controller.py` explains it."""
