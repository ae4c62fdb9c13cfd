"""Code that runs inside workflows. It is deterministic, and the commands it issues are a stored format."""
