"""The draws that checks examine: a sampler's runs or a file, and the record of the result."""
