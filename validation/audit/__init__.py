"""The audit: an exact test of a sampler's transitions. docs/audit.md has the method."""
