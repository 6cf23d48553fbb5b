"""Users' PyMC models and hand-written twins, and any PyMC model as a function of a flat point."""
