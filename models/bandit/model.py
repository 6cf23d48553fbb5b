"""The bandit model on one subject's trials."""

import math
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.ndimage import uniform_filter1d

from mcparity.core.arrays import Floats, Ints
from mcparity.core.errors import InputError
from mcparity.models.bandit.behaviour import extract_behaviour
from mcparity.models.bandit.chance import compute_chance_fit, fit_fixed_preference
from mcparity.models.bandit.learner import Learner
from mcparity.models.bandit.priors import (
    EXTENSION_PARAMETERS,
    BanditOptions,
    BanditPriors,
    get_bounds,
)
from mcparity.models.bandit.simulator import BanditTask, draw_parameters, simulate_trials
from mcparity.models.bandit.trials import Trials
from mcparity.models.density import TERM_WEIGHTS, BatchDensity, Term
from mcparity.models.protocols import BehaviourEvents, FitToData

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True)
class Bandit:
    trials: Trials
    priors: BanditPriors
    task: BanditTask | None = None  # Known only for simulated data.

    hand_written_terms = tuple(TERM_WEIGHTS)
    has_custom_gradient = True

    @classmethod
    def from_trials(
        cls, trials: Trials, options: BanditOptions, task: BanditTask | None = None
    ) -> "Bandit":
        trials.require_free_choice("This subject")
        return cls(trials, options.derive_priors(trials.outcomes, trials.initial_value), task)

    @property
    def names(self) -> tuple[str, ...]:
        return self.priors.names

    @property
    def bounds(self) -> Floats:
        return np.array([get_bounds(name) for name in self.names]).T.copy()

    @property
    def domain(self) -> Floats:
        return self.bounds

    @property
    def observation_count(self) -> int:
        """The number of scored choices, which excludes forced trials."""
        return int(self.trials.is_free.sum())

    @property
    def data(self) -> dict[str, Any]:
        trials = self.trials
        priors = self.priors
        constants: dict[str, Any] = {
            "arms": len(trials.arms),
            "initial_value": priors.initial_value,
            "learning_rate_mean": priors.rate_mean,
            "learning_rate_sd": priors.rate_sd,
        }
        if priors.fixed_temperature is None:
            constants["inverse_temperature_sd"] = priors.temperature_sd
        else:
            constants["inverse_temperature"] = priors.fixed_temperature
        if priors.has_extensions:
            constants |= priors.fixed_values | {"leading": trials.biased_arms}
            for name in self.names:
                if name in EXTENSION_PARAMETERS:
                    constants[f"{name}_sd"] = priors.get_mean_and_sd(name)[1]
        if trials.offered is not None:
            constants["offered"] = trials.offered
        columns = {"choices": trials.choices, "outcomes": trials.outcomes, "blocks": trials.blocks}
        return columns | constants

    def get_free_trials(self) -> Ints:
        return np.flatnonzero(self.trials.is_free)

    def compute_chance_fit(self) -> float:
        return compute_chance_fit(self.trials)

    def fit_fixed_preference(self) -> float:
        return fit_fixed_preference(self.trials)

    def get_density(self, term: Term = "posterior") -> BatchDensity:
        from mcparity.models.bandit.density import create_batch_density

        return create_batch_density(self.trials, self.priors, term)

    def get_initial_points(self) -> Floats:
        # Real data have narrow modes at tiny rates, so the grid is uniform in log odds.
        priors = self.priors
        initial_value = self.priors.initial_value
        outcome_scale = float(np.sqrt(np.mean((self.trials.outcomes - initial_value) ** 2))) or 1.0
        log_odds = np.linspace(-7, 4.5, 24)
        temperatures = np.geomspace(0.02, 200, 20) / outcome_scale
        fixed_temperature = priors.fixed_temperature
        if fixed_temperature:
            log_odds = np.linspace(
                -9 - max(0.0, math.log(fixed_temperature * outcome_scale)), 6, 128
            )
        if priors.learning_rates == 2:
            log_odds = np.linspace(log_odds[0], log_odds[-1], 32 if fixed_temperature else 14)
        grid_axes = dict.fromkeys(priors.rate_names, 1 / (1 + np.exp(-log_odds)))
        # Conditional on the values, the likelihood is unimodal in stickiness and the bias.
        grid_axes["stickiness"] = np.array([-1.0, 0.0, 1.5])
        grid_axes["bias"] = np.array([-0.5, 0.5])
        initial_offsets = outcome_scale * np.array([-2.0, -0.5, 0.5, 1.5, 3.0])
        grid_axes["initial_value"] = initial_value + initial_offsets
        grid_axes["inverse_temperature"] = temperatures
        return np.array(np.meshgrid(*(grid_axes[name] for name in self.names), indexing="ij"))

    def format_description(self) -> tuple[str, ...]:
        priors = self.priors
        block_count = len(np.unique(self.trials.blocks))
        arms_text = str(len(self.trials.arms))
        offered_count = self.trials.offered_arms.shape[1]
        if str(offered_count) != arms_text:
            arms_text = f"{offered_count} of {arms_text}"
        initial_text = f"{priors.initial_value:g}"
        if priors.initial_sd:
            initial_text = "initial_value"
        likelihood_line = (
            f"{self.observation_count:,} softmax choices among {arms_text} arms, "
            f"with values that start at {initial_text}"
        )
        if block_count > 1:
            likelihood_line += f" in each of {block_count} blocks"
        if forced_count := len(self.trials) - self.observation_count:
            likelihood_line += f", and {forced_count:,} forced trials"
        prior_lines = [
            f"{name} ~ {_format_prior(name, *priors.get_mean_and_sd(name))}" for name in self.names
        ]
        return (*prior_lines, *priors.format_fixed_values(), likelihood_line)

    def get_pymc_model(self) -> "pm.Model":
        from mcparity.models.bandit.pymc_model import build_model

        return build_model(self.trials, self.priors)

    def get_stan_program(self) -> tuple[str, dict[str, Any]]:
        if self.priors.has_extensions:
            raise InputError("Our Stan program is the plain bandit. Drop the rivals' options.")
        priors = self.priors
        source = files(__package__).joinpath("model.stan").read_text("utf-8")
        stan_data = {"offered": self.trials.offered_arms, "temperature_sd": priors.temperature_sd}
        return source, self.data | stan_data | {"fixed_temperature": priors.fixed_temperature or 0}

    def compute_fingerprint(self) -> bytes:
        trials = self.trials
        columns = (
            trials.choices,
            trials.outcomes,
            trials.blocks,
            trials.offered_arms,
            trials.biased_arms,
        )
        rows = np.column_stack(columns)
        return repr((self.priors, len(trials.arms))).encode() + rows.tobytes()

    def simulate_from_prior(self, rng: np.random.Generator) -> tuple[Floats, "Bandit"]:
        truth = np.array(list(draw_parameters(self.priors, rng).values()))
        return truth, self.simulate_trials(truth, rng)

    def simulate_trials(self, point: Floats, rng: np.random.Generator) -> "Bandit":
        if self.task is None:
            raise InputError("These trials came with no task to simulate. Use a built-in case.")
        schedule = self.task.draw_schedule(self.observation_count, rng)
        return replace(self, trials=simulate_trials(schedule, self._get_parameters(point), rng))

    def _get_parameters(self, point: Floats) -> dict[str, float]:
        return self.priors.fixed_values | dict(zip(self.names, point.tolist(), strict=True))

    def get_observations(self) -> dict[str, Any]:
        return {name: column[self.trials.is_free] for name, column in self._get_columns().items()}

    def _get_columns(self) -> dict[str, Any]:
        trials = self.trials
        trial_numbers = trials.trial_numbers
        if trial_numbers is None:
            trial_numbers = np.arange(1, len(trials) + 1)
        return {
            "trial": trial_numbers,
            "choice": np.array(trials.arms)[trials.choices],
            "outcome": trials.outcomes,
        }

    def tabulate_observations(self, point: Floats) -> dict[str, Any]:
        trials = self.trials
        learner = Learner(self._get_parameters(point), len(trials.arms))
        rows = []
        columns = (
            trials.blocks,
            trials.offered_arms,
            trials.biased_arms,
            trials.choices,
            trials.outcomes,
        )
        records = zip(*(column.tolist() for column in columns), strict=True)
        for block, offered, leading, choice, outcome in records:
            values = list(learner.values[block])  # A copy, because update_value changes them.
            probabilities = learner.compute_probabilities(block, offered, leading)
            prediction_error = learner.update_value(block, choice, outcome)
            rows.append((*values, *probabilities, prediction_error))
        derived_names = [
            f"{kind}_{arm}" for kind in ("value", "probability") for arm in trials.arms
        ]
        data = self._get_columns()
        if not trials.is_free.all():
            data["forced"] = 1 * ~trials.is_free
        index_columns = {
            "trial": data["trial"],
            "block": np.array(trials.block_names)[trials.blocks],
        }
        derived_names.append("prediction_error")
        return index_columns | data | dict(zip(derived_names, np.array(rows).T, strict=True))

    def compute_log_likelihoods(self, points: Floats) -> Floats:
        return self.compute_log_probabilities(points, self.trials.choices)

    def compute_log_probabilities(self, points: Floats, arms: Ints) -> Floats:
        from mcparity.models.bandit.density import compute_log_probabilities

        return compute_log_probabilities(self.trials, self.priors, points, arms)

    def extract_behaviour(self) -> BehaviourEvents:
        return extract_behaviour(self.trials, self.priors.initial_value)

    def compute_fit_to_data(self, point: Floats) -> FitToData:
        all_rows = self.tabulate_observations(point)
        rows = {name: column[self.trials.is_free] for name, column in all_rows.items()}
        arms = self.trials.arms
        window = max(3, self.observation_count // 20)
        stride = 1 + self.observation_count // 300

        def smooth_values(values: Floats) -> list[float]:
            return list(uniform_filter1d(values.astype(float), window)[::stride].round(4).tolist())

        plotted_arms = arms[:1] if len(arms) == 2 else arms[:6]
        observed = {arm: smooth_values(rows["choice"] == arm) for arm in plotted_arms}
        predicted = {arm: smooth_values(rows[f"probability_{arm}"]) for arm in plotted_arms}
        return FitToData(
            list(range(1, self.observation_count + 1, stride)), observed, predicted, True
        )


def _format_prior(name: str, mean: float, sd: float) -> str:
    if name == "inverse_temperature":
        return f"HalfNormal(sd {sd:.4g})"
    if name.startswith("learning_rate"):
        if math.isinf(sd):
            return "Uniform(0, 1)"
        return f"Normal({mean:g}, sd {sd:g}) on (0, 1)"
    return f"Normal({mean:g}, sd {sd:.4g})"
