"""Everything that reaches out to a webhook."""
