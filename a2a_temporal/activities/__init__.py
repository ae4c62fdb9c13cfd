"""All outbound I/O of a worker."""
