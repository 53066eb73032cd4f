"""MultiSage: items that are related through contexts, and can be seen from any of them."""
