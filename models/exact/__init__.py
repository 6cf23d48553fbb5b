"""Test posteriors with exact draws. Each module has a kernel, a generator and a PyMC twin."""
