"""The bandit model on a group's trials."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mcparity.core.arrays import BatchedGradient, Floats
from mcparity.models.bandit.group.priors import create_population
from mcparity.models.bandit.model import Bandit
from mcparity.models.bandit.priors import BanditOptions, compute_outcome_scale
from mcparity.models.bandit.simulator import BanditTask
from mcparity.models.bandit.trials import Trials
from mcparity.models.density import TERM_WEIGHTS, BatchDensity, Term
from mcparity.models.group.centring import Centring
from mcparity.models.group.model import GroupModel

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True)
class BanditGroup(GroupModel):
    subjects: Mapping[str, Bandit]

    hand_written_terms = tuple(TERM_WEIGHTS)

    @classmethod
    def from_trials(
        cls, data: Mapping[str, Trials], options: BanditOptions, task: BanditTask | None = None
    ) -> "BanditGroup":
        """Return the group model for the trials in `data`, which is keyed by subject label."""
        for label, trials in data.items():
            trials.require_free_choice(f"Subject {label}")
        initial_values = np.array(
            [options.resolve_initial_value(trials.initial_value) for trials in data.values()]
        )
        if options.initial_value == "free":
            initial_values[:] = initial_values.mean()
        outcomes = [trials.outcomes for trials in data.values()]
        outcome_scale = compute_outcome_scale(
            np.concatenate(outcomes), initial_values.repeat(list(map(len, outcomes)))
        )
        subjects = {
            label: Bandit(trials, options.create_priors(initial_value, outcome_scale), task)
            for (label, trials), initial_value in zip(
                data.items(), initial_values.tolist(), strict=True
            )
        }
        first_subject = next(iter(subjects.values()))
        population = create_population(options, first_subject.priors, outcome_scale)
        return cls(population, subjects)

    @cached_property
    def _packed_data(self) -> Floats:
        from mcparity.models.bandit.group.density import pack_subjects

        return pack_subjects(self.population, list(self.subjects.values()))

    def get_centred_density(self, centring: Centring, term: Term = "posterior") -> BatchDensity:
        from mcparity.models.bandit.group.density import compute_log_density

        data = np.append(centring.pack_data(TERM_WEIGHTS[term]), self._packed_data)
        return BatchDensity(
            compute_log_density, data, _load_gradient, gradient_cost=2.0 * self.observation_count
        )

    def evaluate_subjects(self, latent: Floats) -> tuple[Floats, Floats]:
        from mcparity.models.bandit.group.density import evaluate_subjects

        log_likelihoods = np.empty(latent.shape[1:])
        gradients = np.zeros(latent.shape)
        evaluate_subjects(
            np.array(latent, np.float64, order="C"), self._packed_data, log_likelihoods, gradients
        )
        return np.where(np.isnan(log_likelihoods), -np.inf, log_likelihoods), gradients

    @property
    def data(self) -> dict[str, Any]:
        """All subjects' trials, concatenated. `subjects` holds the 0-based subject indices."""
        subject_trials = [subject.trials for subject in self.subjects.values()]
        width = max(trials.offered_arms.shape[1] for trials in subject_trials)
        column_names = ("choices", "outcomes", "blocks")
        data: dict[str, Any] = {}
        for name in column_names:
            data[name] = np.concatenate([getattr(trials, name) for trials in subject_trials])
        data["leading"] = np.concatenate([trials.biased_arms for trials in subject_trials])
        data["offered"] = np.vstack([trials.pad_offered_arms(width) for trials in subject_trials])
        data["subjects"] = np.repeat(np.arange(len(subject_trials)), list(map(len, subject_trials)))
        data["initial_values"] = np.array(
            [subject.priors.initial_value for subject in self.subjects.values()]
        )
        constant_names = ("mu_mean", "mu_sd", "sigma_sd", "scale")
        parameters = self.population.parameters
        for name in constant_names:
            data[name] = np.array([getattr(parameter, name) for parameter in parameters])
        return data

    def format_description(self) -> tuple[str, ...]:
        priors = [subject.priors for subject in self.subjects.values()]
        initial_values = [subject_priors.initial_value for subject_priors in priors]
        min_text = f"{min(initial_values):.4g}"
        max_text = f"{max(initial_values):.4g}"
        if min_text != max_text:
            initial_text = f"{min_text} to {max_text}"
        elif priors[0].initial_sd:
            initial_text = "initial_value"
        else:
            initial_text = min_text
        return (
            *(parameter.format_prior() for parameter in self.population.parameters),
            *priors[0].format_fixed_values(),
            f"{self.observation_count:,} softmax choices by {len(priors):,} subjects, with z ~ "
            "Normal(0, sd 1) "
            f"and values that start at {initial_text}",
        )

    def get_pymc_model(self) -> "pm.Model":
        from mcparity.models.bandit.group.pymc_model import build_model

        return build_model(self.population, self.subjects)

    def simulate_from_prior(self, rng: np.random.Generator) -> tuple[Floats, "BanditGroup"]:
        truth = self.population.draw_points(len(self.subjects), rng)[:, 0]
        points = zip(
            self.subjects.items(), self.population.compute_subject_values(truth).T, strict=True
        )
        subjects = {
            label: subject.simulate_trials(point, rng) for (label, subject), point in points
        }
        return truth, replace(self, subjects=subjects)


def _load_gradient() -> BatchedGradient:
    from mcparity.models.bandit.group.density import compute_gradient

    return compute_gradient
