"""The bandit learner: a delta rule with softmax choice."""
