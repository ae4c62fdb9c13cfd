"""The A2A operations on tasks: start, follow up, read, list and stream."""
