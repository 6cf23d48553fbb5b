"""Gibbs samplers as users write them. `bug` enables one mistake."""
