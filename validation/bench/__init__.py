"""Timed runs, their ranks, and their comparison with a baseline."""
