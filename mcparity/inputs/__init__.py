"""Resolve user arguments, given as SPECs or as objects, to cases and samplers."""
