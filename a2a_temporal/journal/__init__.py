"""The record of a task and the rules it keeps. Pure: no I/O and no Temporal."""
