"""Kills, cuts and refusals while tasks run, and a check of what the outside world saw."""
