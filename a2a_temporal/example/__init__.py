"""The bundled example: an expense agent of ours, and the stock A2A agent that it asks about fraud."""
