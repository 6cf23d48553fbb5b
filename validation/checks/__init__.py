"""The checks, one to a file. `catalog.py` lists them in order."""
