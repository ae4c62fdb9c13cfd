"""What `/records` serves and A2A has no method for: a task's journal, lineage and diagnosis, and the report."""
