"""Named columns of draws, and how they match a model's parameters."""
