"""Task execution in this process, in local workers or on Dask, and progress reporting."""
