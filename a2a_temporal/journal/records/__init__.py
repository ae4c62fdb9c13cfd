"""What people are shown beside the task itself: its journal, lineage and diagnosis, and the report over many."""
