"""Posterior predictive checks that predict each choice from the observed trials before it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from mcparity.core.arrays import Floats, Ints
from mcparity.core.draws import Draws
from mcparity.models.protocols import BehaviourEvents, ChoiceEvent, ChoiceModel
from mcparity.studies.fitting.result import PredictiveCheck, PredictiveCurve, PredictiveRate

REPLICATION_COUNT = 192
# The curves pool trials into bins.
MAX_BINS = 50
MIN_TRIALS_PER_BIN = 20
_TRIALS_PER_CHUNK = 20_000  # With more trials, the replications are computed in chunks.


def run_predictive_check(
    subjects: Sequence[tuple[ChoiceModel, Draws]], rng: np.random.Generator
) -> PredictiveCheck:
    """Compare observed with replicated choices, for each model and its draws in `subjects`."""
    behaviours = _renumber_trials([model.extract_behaviour() for model, _ in subjects])
    max_trial_number = max(int(behaviour.trial_numbers[-1]) for behaviour in behaviours)
    trial_count = sum(model.observation_count for model, _ in subjects)
    target_bin_count = int(np.clip(trial_count // MIN_TRIALS_PER_BIN, 1, MAX_BINS))
    bin_width = -(-max_trial_number // target_bin_count)  # Ceiling division.
    bin_count = -(-max_trial_number // bin_width)
    curve_counts = {
        name: np.zeros((bin_count, 2 + REPLICATION_COUNT)) for name in behaviours[0].curve_events
    }
    stay_counts: dict[str, list[Floats]] = {name: [] for name in behaviours[0].stay_events}
    for (model, draws), behaviour in zip(subjects, behaviours, strict=True):
        points = draws.flat_points
        points = points[:, np.linspace(0, points.shape[1] - 1, REPLICATION_COUNT).astype(int)]
        bin_indices = (behaviour.trial_numbers - 1) // bin_width
        for name, event in behaviour.curve_events.items():
            curve_counts[name] += _count_events(model, points, event, bin_indices, bin_count, rng)
        for name, event in behaviour.stay_events.items():
            counts = _count_events(model, points, event, np.zeros_like(bin_indices), 1, rng)
            stay_counts[name].append(counts[0])

    win_stay = np.array(stay_counts["win"])
    lose_shift = np.array(stay_counts["loss"])
    lose_shift[:, 1:] = lose_shift[:, :1] - lose_shift[:, 1:]  # A shift is any trial but a stay.
    start_counts: Counter[int] = Counter()
    for behaviour in behaviours:
        start_counts.update(behaviour.block_starts.tolist())
    shared_starts = [start for start, count in start_counts.items() if count > len(subjects) / 2]
    bin_centres = np.arange(bin_count) * bin_width + (bin_width + 1) / 2
    rate_counts = {"Win-stay": win_stay, "Lose-shift": lose_shift}
    pooled_counts = {name: counts.sum(axis=0)[None] for name, counts in rate_counts.items()}
    return PredictiveCheck(
        trials=np.minimum(bin_centres, max_trial_number).tolist(),
        block_starts=sorted(shared_starts),
        curves={name: _compute_proportions(counts) for name, counts in curve_counts.items()},
        rates={
            name: PredictiveRate(
                _compute_proportions(counts), _compute_proportions(pooled_counts[name])
            )
            for name, counts in rate_counts.items()
        },
        failures=[
            name for name, counts in (pooled_counts | curve_counts).items() if _is_extreme(counts)
        ],
    )


def _is_extreme(counts: Floats) -> bool:
    """Return whether the observed counts are further from the mean than every replication is.

    `counts` is as `_count_events` returns it. Under the true model, the probability is at most
    about 1 / (`REPLICATION_COUNT` + 1).
    """
    values = counts[:, 1:]
    variances = values.var(axis=1, keepdims=True)
    deviations = values - values.mean(axis=1, keepdims=True)
    distances = (deviations**2 / np.where(variances > 0, variances, 1.0)).sum(axis=0)
    return bool(distances[0] > distances[1:].max())


def _renumber_trials(behaviours: list[BehaviourEvents]) -> list[BehaviourEvents]:
    """Convert 0-based trial numbers to 1-based ones.

    The whole study is 0-based if any subject is, since the others may have missed trial 0.
    """
    if all(behaviour.trial_numbers[0] for behaviour in behaviours):
        return behaviours
    renumbered = []
    for behaviour in behaviours:
        if behaviour.is_numbered:
            behaviour = replace(
                behaviour,
                trial_numbers=behaviour.trial_numbers + 1,
                block_starts=behaviour.block_starts + 1,
            )
        renumbered.append(behaviour)
    return renumbered


def _count_events(
    model: ChoiceModel,
    points: Floats,
    event: ChoiceEvent,
    bin_indices: Ints,
    bin_count: int,
    rng: np.random.Generator,
) -> Floats:
    """Count `event` in each bin of trials. `bin_indices` holds each trial's bin.

    A bin's row holds the number of eligible trials, the observed count, and one replicated count
    for each of `points`.
    """
    trial_count = len(event.arms)
    eligible = np.flatnonzero(event.arms >= 0)
    binning_matrix = csr_array(
        (np.ones(len(eligible)), (bin_indices[eligible], eligible)), (bin_count, trial_count)
    )
    columns = [binning_matrix @ np.column_stack([np.ones(trial_count), event.indicators])]
    chunk_count = min(1 + trial_count // _TRIALS_PER_CHUNK, 12)
    for chunk in np.array_split(points, chunk_count, axis=1):
        logps = model.compute_log_probabilities(chunk, event.arms.clip(0))
        columns.append(binning_matrix @ (-rng.standard_exponential(logps.shape) < logps))
    return np.hstack(columns)


def _compute_proportions(counts: Floats) -> PredictiveCurve:
    """Convert rows of `counts`, as `_count_events` returns them, to proportions."""
    with np.errstate(invalid="ignore"):
        proportions = counts[:, 1:] / counts[:, :1]
    observed = proportions[:, 0]
    replicated = proportions[:, 1:]
    lower, upper = np.quantile(replicated, [0.05, 0.95], axis=1)
    columns = (observed, replicated.mean(axis=1), lower, upper)
    return PredictiveCurve(*(column.round(4).tolist() for column in columns))
