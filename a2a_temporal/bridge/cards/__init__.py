"""Agent cards, and the routes that anyone may ask without a key."""
