"""Durable A2A agents: every task is a Temporal workflow."""
