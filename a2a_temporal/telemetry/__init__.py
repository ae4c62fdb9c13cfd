"""Metrics, traces and logs. Nothing here issues a command, and no label or field holds what a caller wrote."""
