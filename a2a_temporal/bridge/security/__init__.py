"""Who is calling, what they may send, and the signature on cards."""
