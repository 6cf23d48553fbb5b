"""Hierarchical models: subjects whose parameters are drawn from one population."""
