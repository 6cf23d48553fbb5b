"""Hamiltonian Monte Carlo: its kernel, its metric, and the warm-up that learns both."""
