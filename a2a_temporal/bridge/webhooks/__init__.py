"""Push notification configs. Workers deliver them."""
