"""Reads tasks out of Temporal with no worker: one from its history, many from visibility."""
