"""Our own workflows. They run on `QUEUE.a2a`."""
