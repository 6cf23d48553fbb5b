"""A trial-by-trial implementation of the learner, for simulation and for per-trial tables."""

import math
from collections import defaultdict
from collections.abc import Container, Mapping


def _get_learning_rate(parameters: Mapping[str, float], name: str) -> float:
    rate = parameters.get(name)
    if rate is None:
        return parameters["learning_rate"]
    return rate


class Learner:
    """A delta-rule learner with softmax choice, and separate arm values for each block."""

    def __init__(self, parameters: Mapping[str, float], arm_count: int) -> None:
        """Stickiness, the bias and the initial value default to 0 if absent from `parameters`."""
        self.gain_rate = _get_learning_rate(parameters, "learning_rate_gain")
        self.loss_rate = _get_learning_rate(parameters, "learning_rate_loss")
        self.inverse_temperature = parameters["inverse_temperature"]
        self.stickiness = parameters.get("stickiness", 0.0)
        self.bias = parameters.get("bias", 0.0)
        initial_value = parameters.get("initial_value", 0.0)
        self.values: dict[int, list[float]] = defaultdict(lambda: [initial_value] * arm_count)
        self.previous_choices: dict[int, int] = {}

    def compute_probabilities(
        self, block: int, offered: Container[int] | None = None, leading: int = 0
    ) -> list[float]:
        """Return each arm's choice probability in `block`. The bias favours the arm `leading`."""
        values = {
            arm: value
            for arm, value in enumerate(self.values[block])
            if offered is None or arm in offered
        }
        max_value = max(values.values())
        weights = [0.0] * len(self.values[block])
        logits = {
            arm: self.inverse_temperature * (value - max_value) for arm, value in values.items()
        }
        for arm, bonus in (
            (self.previous_choices.get(block, -1), self.stickiness),
            (leading, self.bias),
        ):
            if arm in logits:
                logits[arm] += bonus
        max_logit = max(logits.values())
        for arm, logit in logits.items():
            weights[arm] = math.exp(logit - max_logit)
        total = sum(weights)
        return [weight / total for weight in weights]

    def update_value(self, block: int, choice: int, outcome: float) -> float:
        """Move the chosen value towards the outcome, and return the prediction error."""
        error = outcome - self.values[block][choice]
        learning_rate = self.loss_rate if error < 0 else self.gain_rate
        self.values[block][choice] += learning_rate * error
        self.previous_choices[block] = choice
        return error
