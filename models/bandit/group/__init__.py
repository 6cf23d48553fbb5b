"""The hierarchical bandit: one population of learners."""
