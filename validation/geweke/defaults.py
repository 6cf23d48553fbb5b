"""Replicate counts. The command line imports these without loading NumPy."""

DEFAULT_REPLICATES = 16_000  # For a pass. The subtlest bug of the zoo is flagged by this count.
MIN_REPLICATES = 1000
