"""What `/records` serves and A2A has no method for: a task's journal, its lineage, and the report."""
