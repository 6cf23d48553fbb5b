"""Infrastructure that every layer shares. Imports nothing else from mcparity."""
