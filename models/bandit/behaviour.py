"""The events in a subject's choices that a predictive check counts."""

from collections import defaultdict, deque
from statistics import fmean

import numpy as np

from mcparity.core.arrays import Ints
from mcparity.models.bandit.trials import Trials
from mcparity.models.protocols import BehaviourEvents, ChoiceEvent

RECENT_OUTCOME_COUNT = 5  # Window of an arm's outcomes that defines its recent mean payoff.


def extract_behaviour(trials: Trials, initial_value: float) -> BehaviourEvents:
    """Return the learning-curve and stay events of `trials`."""
    previous_choices = trials.previous_choices
    is_after_win = trials.outcomes[trials.previous_indices] > trials.outcomes.mean()

    def create_event(arms: Ints) -> ChoiceEvent:
        is_offered = (trials.offered_arms == arms[:, None]).any(axis=1) & trials.is_free
        return ChoiceEvent(np.where(is_offered, arms, -1), 1.0 * (trials.choices == arms))

    is_numbered = _has_trial_numbers(trials)
    block_start_indices = np.flatnonzero(np.diff(trials.blocks)) + 1
    trial_numbers = trials.trial_numbers
    if not is_numbered:
        trial_numbers = np.arange(1, len(trials) + 1)
    is_interleaved = len(block_start_indices) >= len(np.unique(trials.blocks))
    if is_interleaved:
        block_start_indices = block_start_indices[:0]
    return BehaviourEvents(
        curve_events={
            "the option that has lately paid best": create_event(
                _find_recent_best_arms(trials, initial_value)
            ),
            "the first option": create_event(trials.biased_arms),
        },
        stay_events={
            "win": create_event(np.where(is_after_win, previous_choices, -1)),
            "loss": create_event(np.where(is_after_win, -1, previous_choices)),
        },
        trial_numbers=trial_numbers,
        block_starts=trial_numbers[block_start_indices],
        is_numbered=is_numbered,
    )


def _find_recent_best_arms(trials: Trials, initial_value: float) -> Ints:
    """Return the offered arm with the highest recent mean payoff on each trial, or -1 on a tie."""
    recent_outcomes: dict[tuple[int, int], deque[float]] = defaultdict(
        lambda: deque(maxlen=RECENT_OUTCOME_COUNT)
    )
    columns = (trials.blocks, trials.offered_arms, trials.choices, trials.outcomes)
    best_arms = []
    for block, offered, choice, outcome in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        means = {
            arm: fmean(recent_outcomes[block, arm] or [initial_value])
            for arm in offered
            if arm >= 0
        }
        max_mean = max(means.values())
        tied_arms = [arm for arm, mean in means.items() if mean == max_mean]
        if len(tied_arms) == 1:
            best_arms.append(tied_arms[0])
        else:
            best_arms.append(-1)
        recent_outcomes[block, choice].append(outcome)
    return np.array(best_arms)


def _has_trial_numbers(trials: Trials) -> bool:
    """Return whether the file's numbers count trials, which aligns subjects across misses."""
    numbers = trials.trial_numbers
    if numbers is None or numbers.dtype.kind != "i":
        return False
    return bool(numbers[0] >= 0 and (np.diff(numbers) > 0).all() and numbers[-1] < 2 * len(trials))
