"""What makes a workflow run a task: the interceptor, the journal writer, signals, cancellation and endings."""
