"""Functions of draws alone: convergence diagnostics, and the statistics that are compared."""
