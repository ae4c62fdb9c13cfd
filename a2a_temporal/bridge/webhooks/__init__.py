"""The operations on push notification configs. Delivery does not belong here: workers do it."""
