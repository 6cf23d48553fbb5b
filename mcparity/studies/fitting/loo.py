"""Rank models by leave-one-out cross-validation, with ArviZ's Pareto smoothing."""

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from mcparity.core.arrays import Floats
from mcparity.core.arviz import load_array_stats
from mcparity.core.draws import Draws
from mcparity.models.protocols import ChoiceModel, Fittable
from mcparity.studies.fitting.result import RankingRow
from mcparity.validation.thresholds import MAX_PARETO_K

TIE_BREAK_JITTER = 1e-9
_VALUES_PER_CHUNK = 2**22


def compute_pointwise_log_likelihood(model: Fittable, draws: Draws) -> Floats:
    """Return the log-likelihoods as `[observation, draw]`, with the chains concatenated.

    ArviZ rejects an observation whose likelihood is constant across draws, such as a first
    choice. A random jitter below `TIE_BREAK_JITTER` is therefore subtracted for each draw.
    """
    values = model.compute_log_likelihoods(draws.flat_points)
    if isinstance(model, ChoiceModel):
        values = values[model.get_free_trials()]
    values -= TIE_BREAK_JITTER * np.random.default_rng(0).random(values.shape[1])
    return values


def compute_k_limit(draw_count: int) -> float:
    """Return the highest reliable Pareto k, which is `good_k` of ArviZ's `loo`.

    Parameters
    ----------
    draw_count
        The number of posterior draws, over all chains.
    """
    return min(1 - 1 / math.log10(draw_count), MAX_PARETO_K)


@dataclass(frozen=True)
class PointwiseLoo:
    """PSIS-LOO results, with one array element per observation."""

    elpd: Floats
    penalty: Floats  # In-sample minus LOO log density. Sums to the effective parameter count.
    pareto_k: Floats
    k_limit: Floats  # `elpd` is unreliable where `pareto_k` exceeds this.

    @classmethod
    def from_draws(cls, model: Fittable, draws: Draws) -> "PointwiseLoo":
        """Compute PSIS-LOO for the observations of `model` from its posterior `draws`."""
        values = compute_pointwise_log_likelihood(model, draws)
        parts = np.array_split(values, math.ceil(values.size / _VALUES_PER_CHUNK))
        return cls.from_parts(map(cls._from_log_likelihood, parts))

    @classmethod
    def _from_log_likelihood(cls, values: Floats) -> "PointwiseLoo":
        with warnings.catch_warnings(action="ignore"):
            log_weights, k = load_array_stats().psislw(values)
        k[np.isnan(k)] = np.inf  # With ties broken, k is NaN only if the weights underflow.
        elpd = logsumexp(values + log_weights, axis=1)
        draw_count = values.shape[1]
        penalty = logsumexp(values, axis=1) - np.log(draw_count) - elpd
        return cls(elpd, penalty, k, np.full(len(k), compute_k_limit(draw_count)))

    @classmethod
    def from_parts(cls, parts: Iterable["PointwiseLoo"]) -> "PointwiseLoo":
        """Concatenate the observations of `parts`."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))


def rank_models(
    loos: Mapping[str, PointwiseLoo], unreliable_names: Iterable[str]
) -> list[RankingRow]:
    """Return a row for each model in `loos`, by descending ELPD.

    `unreliable_names` lists the models whose chains failed or did not converge.
    """
    sorted_names = sorted(loos, key=lambda name: -loos[name].elpd.sum())
    rows = []
    for name in sorted_names:
        loo = loos[name]
        elpd, se = _compute_sum_and_se(loo.elpd)
        elpd_diff, dse = _compute_sum_and_se(loo.elpd - loos[sorted_names[0]].elpd)
        rows.append(
            RankingRow(
                model=name,
                elpd=elpd,
                se=se,
                elpd_diff=elpd_diff,
                dse=dse,
                p_loo=float(loo.penalty.sum()),
                pareto_k=float(loo.pareto_k.max()),
                high_k=int(np.sum(loo.pareto_k > loo.k_limit)),
                n=len(loo.elpd),
                converged=name not in unreliable_names,
            )
        )
    return rows


def _compute_sum_and_se(values: Floats) -> tuple[float, float]:
    return float(values.sum()), float(np.sqrt(len(values) * values.var()))
