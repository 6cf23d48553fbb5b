"""References, comparisons and verdicts. Imports `core`, `models` and `samplers`, and opens no
file."""
