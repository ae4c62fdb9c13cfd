"""Reads tasks out of Temporal with no worker. Bridges use it, and so do the activities that look at a task."""
