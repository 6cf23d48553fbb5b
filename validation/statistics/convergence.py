"""R-hat, ESS and MCSE, all from ArviZ. Arrays are `[chains, draws]`."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from mcparity.core.arrays import Floats
from mcparity.core.arviz import load_array_stats
from mcparity.validation import thresholds
from mcparity.validation.statistics.effective_rows import limit_by_chain_spread

_BLOCK_COUNT = 4000  # Over all chains. The MCSE of these block means is the full one, within 2%.
_DRAWS_PER_ESS = 3.5  # Rank statistics are slow. Thinning to this lowers ESS by about 3%.


@dataclass(frozen=True)
class Convergence:
    r_hat: float
    ess_bulk: float
    ess_tail: float

    @property
    def ess(self) -> float:
        return float(np.minimum(self.ess_bulk, self.ess_tail))

    @property
    def has_converged(self) -> bool:
        """Whether `r_hat` and `ess` meet their thresholds. False if either is NaN."""
        return self.r_hat <= thresholds.MAX_R_HAT and self.ess >= thresholds.MIN_ESS

    @property
    def is_approximately_mixed(self) -> bool:
        """Whether the chains mix well enough to confirm a gross difference."""
        return self.r_hat <= thresholds.RELAXED_R_HAT and self.ess >= thresholds.RELAXED_ESS

    @property
    def failure_message(self) -> str:
        """The diagnostics and their thresholds, for chains that have not converged."""
        summary = f"R-hat is {self.r_hat:.3f} and ESS {self.ess:,.0f}"
        if np.isnan(self.r_hat):
            summary = "R-hat is undefined, as the chains are constant or too short"
        requirement = f"R-hat at most {thresholds.MAX_R_HAT} and ESS at least {thresholds.MIN_ESS}"
        return f"{summary}. A pass needs {requirement}."


def combine_diagnostics(diagnostics: Iterable[Convergence]) -> Convergence:
    """Return the worst value of each diagnostic. NaN propagates."""
    rows = [(result.r_hat, result.ess_bulk, result.ess_tail) for result in diagnostics]
    r_hat, ess_bulk, ess_tail = np.array(rows).T
    return Convergence(float(r_hat.max()), float(ess_bulk.min()), float(ess_tail.min()))


def diagnose_convergence(draws: Floats) -> Convergence:
    """Return the rank-normalised split R-hat, and the bulk and tail (5% and 95%) ESS."""
    if not _can_diagnose(draws):
        return Convergence(np.nan, np.nan, np.nan)
    draws = _thin_draws(draws)
    scores = _compute_normal_scores(draws)
    with warnings.catch_warnings(action="ignore"):
        if len(draws) == 1:
            return Convergence(np.nan, *_compute_bulk_and_tail_ess(draws, scores))
        folded = _compute_normal_scores(np.abs(draws - np.median(_drop_middle_draw(draws))))
        r_hat = max(
            float(load_array_stats().rhat(values, method="split")) for values in (scores, folded)
        )
        return Convergence(r_hat, *_compute_bulk_and_tail_ess(draws, scores))


def diagnose_split_chain(rows: Floats) -> Convergence:
    """Return the worst diagnostics over `rows[dim, draws]`, with each half as one chain."""
    return combine_diagnostics(
        diagnose_convergence(values[values.size % 2 :].reshape(2, -1)) for values in rows
    )


def compute_min_ess(draws: Floats) -> float:
    """Return the smaller of the bulk and tail ESS, or NaN for constant or too short chains."""
    if not _can_diagnose(draws):
        return np.nan
    thinned = _thin_draws(draws)
    return min(_compute_bulk_and_tail_ess(thinned, _compute_normal_scores(thinned)))


def _can_diagnose(draws: Floats) -> bool:
    return bool(draws.shape[1] >= 8 and np.ptp(draws) > 0)  # ArviZ gives a constant a perfect ESS.


def _drop_middle_draw(draws: Floats) -> Floats:
    """Drop the middle draw of chains of odd length, as splitting a chain does."""
    if draws.shape[1] % 2:
        return np.delete(draws, draws.shape[1] // 2, axis=1)
    return draws


def _compute_normal_scores(draws: Floats) -> Floats:
    """Rank-normalise `draws` as ArviZ does. ArviZ would sort three times, with a slower sort."""
    draws = _drop_middle_draw(draws)
    _, inverse, counts = np.unique(draws, return_inverse=True, return_counts=True)
    ranks = counts.cumsum() - (counts - 1) / 2
    return np.asarray(ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))[inverse])


def _compute_bulk_and_tail_ess(draws: Floats, scores: Floats) -> tuple[float, float]:
    ess_tail = load_array_stats().ess(draws, method="tail", prob=(0.05, 0.95))
    ess_bulk = float(load_array_stats().ess(scores, method="mean"))
    tail_indicators = ((sign * scores < ndtri(0.05)).astype(np.float64) for sign in (1, -1))
    limited_tail = min(limit_by_chain_spread(float(ess_tail), values) for values in tail_indicators)
    return limit_by_chain_spread(ess_bulk, scores), limited_tail


def _thin_draws(draws: Floats) -> Floats:
    if draws.size <= 20_000:
        return draws
    stride = int(draws.size / (_DRAWS_PER_ESS * np.fmax(compute_mean_ess(draws), 2000)))
    # An even stride would alias with the period of antithetic draws.
    return draws[:, :: max(1, stride - 1 + stride % 2)]


def compute_mean_ess(values: Floats) -> float:
    """Return the ESS of the mean, from ArviZ's MCSE of block means, or NaN for a constant."""
    chain_count, step_count = values.shape
    block_length = max(1, step_count // max(100, _BLOCK_COUNT // chain_count))
    block_means = (
        values[:, step_count % block_length :].reshape(chain_count, -1, block_length).mean(axis=2)
    )
    sd = float(values.std())
    if block_means.shape[1] < 4 or not sd > 0:
        return np.nan
    with warnings.catch_warnings(action="ignore"):
        mcse = float(
            load_array_stats().mcse((block_means - block_means.mean()) / sd, method="mean")
        )
    # ArviZ's own cap on the ESS of antithetic draws.
    return float(np.minimum(1 / max(mcse**2, 1e-300), values.size * np.log10(values.size)))
