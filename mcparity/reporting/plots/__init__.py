"""Figures. Pages import these modules lazily, because Matplotlib is slow to import."""
