"""Chains that share their random numbers."""

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.samplers.faults import Fault
from mcparity.samplers.runner import ChainRunner
from mcparity.validation import thresholds
from mcparity.validation.diagnostics.probe import run_probe
from mcparity.validation.thresholds import FAULT_Z

COPY_CORRELATION = 0.6  # Of two chains' step signs. Shared seeds give 0.77 or more.
_MAX_STEPS = 10_000
_MAX_CHAINS = 64
_SHARED_SEED_ADVICE = (
    "Take all random numbers from the rng passed in, or give each chain its own seed."
)


def reject_copies_after_warmup(draws: Draws) -> None:
    """Apply `reject_copies` to the second half, since correct chains may warm up alike."""
    reject_copies(draws[:, draws.step_count // 2 :])


def reject_copies(draws: Draws) -> None:
    """Raise a Fault if two chains step in the same direction at the same time."""
    values = draws.values[:_MAX_CHAINS, draws.step_count // 10 :][:, :_MAX_STEPS, :4]
    if min(values.shape[:2]) < 2:
        return
    steps = np.diff(values, axis=1)
    signs = np.sign(steps)
    flat_signs = signs.reshape(len(signs), -1)
    move_counts = np.square(flat_signs).sum(axis=1)
    with np.errstate(all="ignore"):
        correlation = flat_signs @ flat_signs.T / np.sqrt(np.outer(move_counts, move_counts))
        pairs = np.argwhere(np.triu(correlation > COPY_CORRELATION, 1))
        if not len(pairs):
            return
        thresholds_by_pair = FAULT_Z * _estimate_correlation_errors(signs, move_counts)
    for first, second in pairs:
        is_identical = np.allclose(steps[first], steps[second], rtol=1e-6, atol=0)
        if is_identical or correlation[first, second] > thresholds_by_pair[first, second]:
            raise Fault(
                "copies",
                f"Chains {first + 1} and {second + 1} are copies: the signs of their steps have "
                f"correlation {correlation[first, second]:.2f}. R-hat and ESS then mean nothing.",
                _SHARED_SEED_ADVICE,
            )


def _estimate_correlation_errors(signs: Floats, move_counts: Floats) -> Floats:
    """Bartlett's formula: signs that persist or alternate line up by chance more often."""
    spectra = np.square(np.abs(np.fft.fft(signs, axis=1))).sum(axis=2)
    spectra /= spectra.sum(axis=1, keepdims=True)
    min_variance = signs.shape[2] / np.minimum.outer(move_counts, move_counts)
    return np.asarray(np.sqrt(np.maximum(spectra @ spectra.T, min_variance)))


def reject_shared_seed(chains: ChainRunner, horizon: int, rng: np.random.Generator) -> None:
    """Raise a Fault if two chains from one start stay identical for `horizon` steps.

    Chains that share a seed can fall out of step, and then escape `reject_copies`.
    """
    starts = np.repeat(chains.problem.modes.draw_starts(1, rng), 2, axis=0)
    # A short call clears most samplers. It cannot convict one: a warm-up may be deterministic.
    draws = run_probe(chains, starts, thresholds.INVARIANCE_STEPS, rng)
    if draws is not None and not np.array_equal(*draws.values):
        return
    first, second = chains.run_from_starts(starts, horizon, rng).values
    if np.array_equal(first, second) and len(np.unique(first, axis=0)) > 5:
        reason = "Two chains from one start are identical, so all chains share their seed."
        raise Fault("copies", reason, _SHARED_SEED_ADVICE)
