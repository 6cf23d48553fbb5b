"""Adapters that implement the Model protocol for a user's PyMC model or log density function."""
