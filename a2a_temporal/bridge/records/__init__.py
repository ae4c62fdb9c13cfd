"""`/records`: a task's journal, its lineage, and the report."""
