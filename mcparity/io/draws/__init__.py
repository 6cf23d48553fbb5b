"""Read externally generated draws, and match their names to the model's."""
