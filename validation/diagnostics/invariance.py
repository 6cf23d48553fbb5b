"""The invariance test, which tells a wrong kernel from a slow one.

Short chains start from independent reference draws. A correct Markov kernel keeps them at the
posterior however badly it mixes. They are independent, so no autocorrelation has to be estimated.
A first batch of chains selects the suspect statistics, and further batches test those alone.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.samplers.runner import ChainRunner
from mcparity.validation import thresholds
from mcparity.validation.compare import Comparison, select_joint_statistics
from mcparity.validation.diagnostics.bounded_contrast import BoundedContrast, fit_control_slope
from mcparity.validation.records import Difference, sort_by_abs_z
from mcparity.validation.solved_case import SolvedCase
from mcparity.validation.statistics.sample import LOG_DENSITY, StandardizedSample, Statistic

BATCH_SIZE = 2048  # Chains.
MAX_CONFIRMING_BATCHES = 7
# Half of the share of each of 50 runs goes to at most six tests: two at each of three step sizes.
TEST_FALSE_ALARM_RATE = thresholds.FALSE_ALARM_RATE / 50 / 2 / 6
LOG_DENSITY_SUSPICIOUS_Z = 2.0  # It sums the errors of all coordinates, so it is selected sooner.
FUTILITY_Z = 2.0  # A test stops this far behind the course that would reach significance.
_MAX_SUSPECTS = 24


@dataclass(frozen=True)
class InvarianceResult:
    """The outcome of one test. Differences are sorted with the clearest first."""

    comparison: Comparison  # Of one batch, whose draws are in the samplers' coordinates.
    confirmed_differences: tuple[Difference, ...] = ()
    suspect_differences: tuple[Difference, ...] = ()  # Seen again, but short of the proven bound.


def compute_invariance_steps(call_budget: float, calls_per_draw: float) -> int:
    """Return the length of chains whose batch takes about `call_budget` density calls."""
    return int(np.clip(call_budget / calls_per_draw / BATCH_SIZE, 2, thresholds.INVARIANCE_STEPS))


def has_enough_starts(solved: SolvedCase) -> bool:
    """Return whether the reference stores the independent draws of two batches."""
    return solved.reference.draws.step_count >= 2 * BATCH_SIZE


def run_invariance_test(
    chains: ChainRunner,
    solved: SolvedCase,
    step_count: int,
    min_effect_size: float,
    rng: np.random.Generator,
) -> InvarianceResult:
    """Test whether chains of `step_count` steps leave the posterior by over `min_effect_size`."""
    starts = solved.draw_exact_starts((1 + MAX_CONFIRMING_BATCHES) * BATCH_SIZE, rng)
    batch_count = len(starts) // BATCH_SIZE
    first_starts, *later_starts = np.split(starts[: batch_count * BATCH_SIZE], batch_count)
    batch = _Batch(chains, solved, first_starts, step_count, rng)
    comparison, differences = batch.compare_with_reference()
    selected = [each for each in differences if _is_suspect(differences[each], comparison)]
    selected = [each for each in selected if differences[each].effect_size > min_effect_size]
    selected.sort(key=lambda statistic: -abs(differences[statistic].z))
    suspects = [_Suspect(each, differences[each], batch) for each in selected]
    later_batches = (_Batch(chains, solved, each, step_count, rng) for each in later_starts)
    result = InvarianceResult(comparison)
    if not suspects:
        return result
    return _confirm_suspects(result, suspects, later_batches, batch_count - 1, min_effect_size)


def _confirm_suspects(
    result: InvarianceResult,
    suspects: list["_Suspect"],
    batches: Iterable["_Batch"],
    batch_count: int,
    min_effect_size: float,
) -> InvarianceResult:
    """Add batches until a suspect is confirmed, or none is on course to be."""
    tested = suspects[:_MAX_SUSPECTS]
    log_threshold = math.log(len(tested) / TEST_FALSE_ALARM_RATE)
    planned_counts = (BATCH_SIZE, batch_count * BATCH_SIZE)
    for finished_count, batch in enumerate(batches, 1):
        for suspect in suspects:
            suspect.add_batch(batch)
        repeated = [suspect for suspect in suspects if suspect.is_repeated(min_effect_size)]
        differences = sort_by_abs_z(suspect.difference for suspect in repeated)
        candidates = (suspect for suspect in tested if suspect in repeated)
        if any(each.compute_log_evidence(planned_counts) >= log_threshold for each in candidates):
            return replace(result, confirmed_differences=differences)
        expected_z = thresholds.SIGNIFICANT_Z * math.sqrt(finished_count / batch_count)
        if max(suspect.signed_z for suspect in suspects) < expected_z - FUTILITY_Z:
            break
    return replace(result, suspect_differences=differences)


def describe_with_longer_chains(
    result: InvarianceResult, chains: ChainRunner, solved: SolvedCase, rng: np.random.Generator
) -> InvarianceResult:
    """Return a confirmed violation as longer chains show it. A few steps show little of a shape."""
    step_count = thresholds.INVARIANCE_EXTENSION_FACTOR * result.comparison.draws.step_count
    if result.comparison.draws.step_count >= thresholds.INVARIANCE_STEPS:
        return result
    starts = solved.draw_exact_starts(BATCH_SIZE, rng)
    batch = _Batch(chains, solved, starts, min(step_count, thresholds.INVARIANCE_STEPS), rng)
    comparison, _ = batch.compare_with_reference()
    threshold = comparison.significance_threshold
    if clear := sort_by_abs_z(each for each in comparison.differences if abs(each.z) > threshold):
        return InvarianceResult(comparison, clear)
    return result


class _Batch:
    """Chains that were run from `starts`, standardised by the reference."""

    def __init__(
        self,
        chains: ChainRunner,
        solved: SolvedCase,
        starts: Floats,
        step_count: int,
        rng: np.random.Generator,
    ) -> None:
        self.solved = solved
        self.draws = chains.run_from_starts(starts, step_count, rng)
        start_draws = Draws(self.draws.names, starts[:, None])
        self.samples = (self._standardize_draws(start_draws), self._standardize_draws(self.draws))

    def _standardize_draws(self, draws: Draws) -> StandardizedSample:
        return StandardizedSample(self.solved.evaluate_draws(draws), self.solved.reference.scalings)

    def compute_averages(self, statistic: Statistic) -> Floats:
        """Return each chain's value at its start, and its average over its draws: `[2, chains]`."""
        return np.array([sample.compute_values(statistic).mean(axis=1) for sample in self.samples])

    def compare_with_reference(self) -> tuple[Comparison, dict[Statistic, Difference]]:
        reference = self.solved.reference
        sample = self.samples[1]
        ess = dict.fromkeys(sample.columns, float(BATCH_SIZE))
        # Too few chains start in a far tail for its average to be informative.
        marginal = [
            statistic
            for statistic in reference.select_statistics(ess)
            if statistic.kind != "tail" and statistic.is_resolvable()
        ]
        differences = {
            statistic: _estimate_difference(statistic, self.compute_averages(statistic))
            for statistic in (*marginal, *select_joint_statistics(sample, reference, ess, ()))
        }
        count = len(marginal) + reference.dependence.count_statistics(ess)
        values = tuple(differences.values())
        return Comparison(self.draws, self.draws.names, values, BATCH_SIZE, count), differences


class _Suspect:
    """A statistic that the first batch selected, and what the later batches show of it."""

    def __init__(self, statistic: Statistic, first_difference: Difference, batch: _Batch) -> None:
        self.difference = first_difference
        self._statistic = statistic
        self._sign = math.copysign(1.0, first_difference.value)
        self._contrast = BoundedContrast.from_batch(statistic, batch.solved, batch.samples)
        self._averages = np.empty((2, 0))
        self._contrasts = np.empty(0)

    @property
    def signed_z(self) -> float:
        """Positive if the later batches agree with the first one's direction."""
        return self._sign * self.difference.z

    def add_batch(self, batch: _Batch) -> None:
        self._averages = np.hstack([self._averages, batch.compute_averages(self._statistic)])
        self._contrasts = np.append(self._contrasts, self._contrast.compute_values(batch.samples))
        self.difference = _estimate_difference(self._statistic, self._averages)

    def is_repeated(self, min_effect_size: float) -> bool:
        is_clear = self.signed_z > thresholds.RERUN_Z
        return is_clear and self.difference.is_out_of_tolerance(min_effect_size)

    def compute_log_evidence(self, planned_counts: tuple[int, ...]) -> float:
        return self._contrast.compute_log_evidence(self._contrasts, planned_counts)


def _estimate_difference(statistic: Statistic, averages: Floats) -> Difference:
    """Each chain's start is a control variate for its average, so slow chains tell as much."""
    start, average = averages - statistic.expected
    slope = fit_control_slope(start, average)
    residuals = average - slope * start
    variance = max(float(residuals.var()), 1e-6 * statistic.variance) / len(residuals)
    error = float(np.sqrt(variance + ((1 - slope) * statistic.error) ** 2))
    return statistic.create_difference(float(residuals.mean()), error)


def _is_suspect(difference: Difference, comparison: Comparison) -> bool:
    if difference.of == (LOG_DENSITY,) and difference.kind == "mean":
        return abs(difference.z) > LOG_DENSITY_SUSPICIOUS_Z
    return abs(difference.z) > comparison.suspicion_threshold
