"""Notes that qualify an estimate: degenerate optima, extra modes, guessing and prior conflict."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import chdtri

from mcparity.core.arrays import Floats
from mcparity.core.errors import format_names
from mcparity.models.modes import Modes
from mcparity.models.protocols import ChoiceModel, Fittable
from mcparity.studies.fitting.optimum import Optimum, find_optimum
from mcparity.studies.fitting.result import PredictiveCheck, RankingRow

CHANCE_TEST_ALPHA = 0.05  # The level of the likelihood-ratio test against a fixed preference.
# The log density that the prior and the likelihood lose at the MAP if they are 4 sds apart.
PRIOR_CONFLICT_THRESHOLD = 8.0
# A smaller ELPD difference is indistinguishable from 0 (Sivula et al. 2020).
MIN_ELPD_DIFFERENCE = 4.0
MIN_ELPD_Z = 2.0


def _format_point(model: Fittable, point: Floats) -> str:
    pairs = list(zip(model.names, point, strict=True))
    for name, value in pairs:
        if np.isinf(value):
            return f"the end of a ridge towards infinite {name}"
    return ", ".join(f"{name} {value:.4g}" for name, value in pairs)


def describe_optimum(model: Fittable, optimum: Optimum, method: str) -> Iterator[str]:
    """Yield a note on each degeneracy of `optimum`. `method` is "MLE" or "MAP"."""
    names = model.names
    for i in optimum.unbounded_indices:
        ridge = f"a ridge towards infinite {names[i]}"
        if method == "MLE":
            yield (
                f"No MLE exists: the likelihood rises or stays level along {ridge}. "
                "Use the MAP or MCMC estimate."
            )
        else:
            yield f"No MAP was found: the posterior stays level along {ridge}. Narrow its prior."
    for i in optimum.boundary_indices:
        yield f"The {method} of {names[i]} sits on its bound, {optimum.point[i]:g}."
    for i in optimum.unidentified_indices:
        yield f"At the optimum, {names[i]} makes no difference, so it has no {method}."
    if optimum.second_maximum is not None:
        point, difference = optimum.second_maximum
        term = "likelihood" if method == "MLE" else "posterior"
        yield (
            f"The {term} has several modes: another, at {_format_point(model, point)}, "
            f"is {difference:.3g} log units lower."
        )


def describe_modes(model: Fittable, modes: Modes) -> Iterator[str]:
    """Yield a note on the location and mass of the second of `modes`, if there is one."""
    if len(modes.all) > 1:
        point = modes.transform.natural(modes.all[1].centre)
        mass_fraction = modes.mass_fractions[1]
        mass_text = f"about {mass_fraction:.0%}" if mass_fraction >= 0.01 else "under 1%"
        yield (
            f"The posterior has several modes: another, near {_format_point(model, point)}, "
            f"holds {mass_text} of the mass."
        )


def describe_chance_fit(model: Fittable, mle: Optimum) -> Iterator[str]:
    """Yield a note if `mle` does not fit significantly better than a fixed preference.

    That is the null model, because a learner can reproduce a fixed preference.
    """
    if not isinstance(model, ChoiceModel):
        return
    null_log_likelihood = model.fit_fixed_preference()
    if 2 * (mle.log_density - null_log_likelihood) < chdtri(len(model.names), CHANCE_TEST_ALPHA):
        yield (
            "The learner is no better than chance: "
            f"its best log-likelihood is {mle.log_density:.2f}, "
            f"against {null_log_likelihood:.2f} for a fixed preference."
        )


def describe_guessers(are_guessing: list[bool], is_group: bool) -> Iterator[str]:
    """Yield a note if most subjects fit no better than chance.

    The threshold is higher if `is_group`: a group model can detect learning that half of its
    subjects do not show individually.
    """
    threshold = 0.75 if is_group else 0.5
    if len(are_guessing) > 1 and np.mean(are_guessing) > threshold:
        note = (
            f"Most subjects, {sum(are_guessing):,} of {len(are_guessing):,}, look like guessers. "
            "Check that choices are options and not sides, that pairs and blocks are named, and "
            "that a higher outcome is better."
        )
        if is_group:
            note += " A guesser's learning rate is only what the priors say."
        yield note


def describe_ranking(ranking: Sequence[RankingRow]) -> Iterator[str]:
    """Yield warnings on the unreliable rows of `ranking`, then a note on the best model."""
    if not ranking:
        return
    for row in ranking:
        if not row.converged:
            yield (
                f"Some chains of {row.model} failed or did not converge, so do not trust its rank."
            )
    for row in ranking:
        if row.high_k:
            yield (
                f"For {row.model}, Pareto k is over its limit (0.7, or less for under 2,200 draws) "
                f"in {row.high_k:,} of {row.n:,} observations, so its ELPD may be too high."
            )
    best, *others = ranking
    tied_names = [
        row.model
        for row in others
        if -row.elpd_diff < max(MIN_ELPD_DIFFERENCE, MIN_ELPD_Z * row.dse)
    ]
    if tied_names:
        yield (
            f"{best.model} predicts best, but the data do not tell it from "
            f"{format_names(tied_names)}."
        )
    else:
        yield f"{best.model} predicts best, by {-others[0].elpd_diff:.1f} ± {others[0].dse:.1f}."


def describe_predictive_failures(check: PredictiveCheck) -> Iterator[str]:
    """Yield a sentence on each rate or curve of `check` that the model fails to reproduce."""
    for name in check.failures:
        if name in check.curves:
            yield f"The choices of {name} depart from the predicted curve."
            continue
        rate = check.rates[name].pooled
        yield (
            f"The {name.lower()} rate is {rate.observed[0]:.1%}, against a predicted "
            f"{rate.lower[0]:.1%} to {rate.upper[0]:.1%}."
        )


def describe_prior_conflict(
    model: Fittable, mle: Optimum | None = None, mode: Optimum | None = None
) -> Iterator[str]:
    """Yield a note if the likelihood of `model` conflicts with its priors.

    The likelihood maximum `mle` and the posterior `mode` are computed if they are None.
    """
    if mle is None:
        mle = find_optimum(model, "likelihood")
    if mode is None:
        mode = find_optimum(model, "posterior")
    max_log_prior = max(
        model.get_density("prior")(points).max()
        for points in (model.get_initial_points(), mode.point[:, None])
    )
    is_outside = bool(np.any((mle.point < model.bounds[0]) | (mle.point > model.bounds[1])))
    if is_outside or max_log_prior + mle.log_density - mode.log_density > PRIOR_CONFLICT_THRESHOLD:
        peak = "infinity" if mle.unbounded_indices else _format_point(model, mle.point)
        region = "outside their support" if is_outside else "where their density is negligible"
        yield (
            f"The data contradict the priors: the likelihood peaks at {peak}, {region}. "
            "The posterior then reflects the priors, so widen them or use the default ones."
        )
