"""What is read out of journals for people: one task's journal, its lineage, and the report over many."""
