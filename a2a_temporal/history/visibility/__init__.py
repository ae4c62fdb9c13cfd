"""Every list and count call of a bridge, within one budget.

Temporal allows a namespace about ten such calls a second, for all of a team's tools together. So `finder.py` answers a
query from the lists of `keywords.py`, which all callers share, and asks Temporal for it alone only if those are too
long. Both go through `calls.py`, which holds the rate. `listing.py` writes queries, and `indexed.py` reads rows.
"""
