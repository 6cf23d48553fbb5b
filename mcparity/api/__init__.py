"""The public functions, one per module. Each combines the lower-level packages."""
