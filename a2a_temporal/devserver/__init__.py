"""Temporal's development server as a child process, for the commands and for tests."""
