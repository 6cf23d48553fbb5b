"""Faulty samplers, faulty models and correct edge-case samplers, written as users would."""
