"""Other libraries' samplers behind the Sampler protocol. Each file imports its own library."""
