"""Measurements of a sampler, a file or a model. The checks interpret them."""
