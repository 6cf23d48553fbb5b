"""Everything that is read from or written to disk: tables, draws, reports and the cache."""
