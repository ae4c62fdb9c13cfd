"""A2A itself: parts, states, modes, errors, cards and the older dialects. Pure: no I/O and no Temporal."""
