"""`a2a-temporal demo`: one claim through a crash."""
