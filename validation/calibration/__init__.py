"""Simulation-based calibration, which needs no reference."""
