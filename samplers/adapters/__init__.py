"""Adapters from functions, external programs and Stan programs to the Sampler protocol."""
