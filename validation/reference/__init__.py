"""Reference posteriors: their statistics, and the methods that compute them for a model."""
