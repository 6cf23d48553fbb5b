"""Posteriors: their densities, transforms and modes. This package imports only `core`."""
