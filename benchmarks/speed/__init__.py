"""Ratios measured side by side, in one run, on one Temporal server."""
