"""What the commands that talk to a bridge share: the connection, following a task, and printing."""
