"""Samplers behind one protocol. Imports only `core` and `models`, so none can see a reference."""
