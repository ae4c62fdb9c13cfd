"""Everything that talks to a remote agent: its card, its credentials and the calls themselves."""
