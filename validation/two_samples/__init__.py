"""Compare two sets of draws with each other. Neither is treated as the reference."""
