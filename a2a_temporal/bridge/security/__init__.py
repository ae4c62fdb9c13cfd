"""The checks that come before any operation: who is calling, from where, and how much. Also the card signer."""
