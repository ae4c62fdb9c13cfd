"""What an agent's author calls: `@agent`, the task, locks and `RemoteAgent`."""
