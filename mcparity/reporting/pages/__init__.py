"""Page builders that convert a result to a document of blocks."""
