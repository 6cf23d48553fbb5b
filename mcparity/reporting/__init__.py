"""Result records, their rendering and their storage. No module here computes a verdict."""
