"""All inbound I/O: A2A requests become signals to, and reads of, workflows."""
