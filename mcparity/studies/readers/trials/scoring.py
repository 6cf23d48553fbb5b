"""Score a reading of a table by the likelihood of its choices under the learner."""

from dataclasses import replace
from functools import reduce

import numpy as np
from scipy.special import expit, gammaln, logsumexp

from mcparity.core.arrays import Floats, Ints
from mcparity.io.tables.table import split_rows
from mcparity.models.bandit.model import Bandit
from mcparity.models.bandit.priors import BanditOptions
from mcparity.models.bandit.trials import Trials
from mcparity.studies.readers.structure import combine_codes

# Learning rates and inverse temperatures, for outcomes with a root mean square of 1.
_GRID_AXES = {
    "learning_rate": expit(np.linspace(-4.5, 3.5, 14)),
    "inverse_temperature": np.geomspace(0.1, 100, 32),
    **dict.fromkeys(("stickiness", "bias"), np.linspace(-2, 2, 5)),
}


def compute_log_evidence(
    trials: Trials, subjects: Ints, initial_values: Floats, options: BanditOptions
) -> float:
    """Return the log marginal likelihood of the choices, with separate parameters per subject.

    Parameters
    ----------
    trials
        The trials of all subjects.
    subjects, initial_values
        Each trial's subject code, and the value at which that subject's arms start.
    options
        The model's options. Only stickiness and the bias are used, since values that carry over
        can mimic them.
    """
    priors = BanditOptions(stickiness=options.stickiness, bias=options.bias).create_priors(0.0, 1.0)
    grid = np.array(np.meshgrid(*(_GRID_AXES[name] for name in priors.names)))
    trials = replace(trials, outcomes=trials.outcomes - initial_values)
    log_evidence = 0.0
    for rows in split_rows(subjects, int(subjects.max()) + 1):
        subject_trials = trials[rows]
        outcomes = subject_trials.outcomes / (np.abs(subject_trials.outcomes).max() or 1.0)
        outcomes /= np.sqrt(np.mean(outcomes**2)) or 1.0
        model = Bandit(replace(subject_trials, outcomes=outcomes), priors)
        log_evidence += logsumexp(model.get_density("likelihood")(grid), b=1 / grid[0].size)
    return float(log_evidence)


def compute_forced_log_likelihood(trials: Trials, codes: Ints) -> float:
    """Return the log-likelihood of the forced choices, so that all readings score the same data.

    `codes` is 0 for a free trial, and else identifies its label. A label forces a random position
    on each trial or, as "left_only" does, the same position on all.
    """
    positions = trials.chosen_positions
    log_probabilities = -np.log((trials.offered_arms >= 0).sum(axis=1))
    log_likelihood = 0.0
    for rows in split_rows(codes, 1)[1:]:
        if len(np.unique(positions[rows])) == 1:
            rows = rows[:1]
        log_likelihood += log_probabilities[rows].sum()
    return float(log_likelihood)


def compute_leakage(trials: Trials, codes: Ints) -> tuple[float, bool]:
    """Measure how far a column is computed from the choices, as "correct" or "switched" is.

    Any reading that uses such a column predicts the choices well, for no reason in the task.

    Parameters
    ----------
    trials
        The trials, under a reading that does not use the column.
    codes
        Each trial's label code in the column.

    Returns
    -------
    leakage : float
        The log-likelihood that `codes` gain when they are predicted from the choices.
    is_determined : bool
        Whether `codes` are a function of the chosen position, of the choice and the options on
        offer, or of the last two choices and outcomes.
    """
    contexts = reduce(combine_codes, np.sort(trials.offered_arms + 1).T, trials.blocks)
    previous = replace(trials, blocks=contexts).previous_indices
    rows = np.flatnonzero(previous >= 0)
    if not len(rows):
        return 0.0, False
    previous = previous[rows]
    baseline = _score_codes(codes[rows], codes[previous])
    events = combine_codes(trials.choices, 1 * (trials.outcomes > trials.outcomes.mean()))
    for arguments in (
        trials.chosen_positions[rows],
        combine_codes(contexts[rows], trials.choices[rows]),
        combine_codes(events[rows], events[previous]),
        combine_codes(events[rows], events[rows - 1]),
    ):
        argument_count = len(np.unique(arguments))
        is_function = combine_codes(arguments, codes[rows]).max() + 1 == argument_count
        # Each value of the function must be stated, so one with many arguments explains nothing.
        leakage = -argument_count * np.log(codes.max() + 1) - baseline
        if is_function and leakage > 0:
            return float(leakage), True
    is_stay = 1 * (trials.choices[rows] == trials.choices[previous])
    return _score_codes(codes[rows], combine_codes(codes[previous], is_stay)) - baseline, False


def _score_codes(codes: Ints, contexts: Ints) -> float:
    """Return the log marginal likelihood of `codes`, with a Jeffreys prior in each context."""
    concentration = (codes.max() + 1) / 2
    context_terms = gammaln(concentration) - gammaln(np.bincount(contexts) + concentration)
    cell_terms = gammaln(np.bincount(combine_codes(contexts, codes)) + 0.5) - gammaln(0.5)
    return float(context_terms.sum() + cell_terms.sum())
