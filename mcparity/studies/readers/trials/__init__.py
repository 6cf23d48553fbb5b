"""Read a bandit task's trials from a table: arms, outcomes, blocks and subjects."""
