"""Simulate study files of known structure, with a learner written apart from mcparity's."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import softmax


@dataclass
class Study:
    """One simulated file, and the same trials in a layout that leaves nothing to infer."""

    table: pd.DataFrame
    explicit_table: pd.DataFrame
    explicit_model: str = "bandit[initial_value=0]"


@dataclass
class Task:
    """A task's schedule. Options with the same `contexts` code and index share a value."""

    rng: np.random.Generator
    trial_count: int
    means: np.ndarray = field(init=False)  # `[trial, option]`: the probability of a reward.
    contexts: np.ndarray = field(init=False)
    offered: np.ndarray = field(init=False)  # `[trial, position]`
    is_forced: np.ndarray = field(init=False)
    has_points: bool = False

    def __post_init__(self):
        self.contexts = np.zeros(self.trial_count, int)
        self.offered = np.tile([0, 1], (self.trial_count, 1))
        self.is_forced = np.zeros(self.trial_count, bool)
        self.draw_means()

    def draw_means(self, option_count=2):
        """Give each context a random best option. In half of the tasks, it reverses at times."""
        rng = self.rng
        self.means = np.empty((self.trial_count, option_count))
        interval = rng.choice([self.trial_count, rng.integers(20, 41)])
        for context in np.unique(self.contexts):
            rows = np.flatnonzero(self.contexts == context)
            high = rng.choice([0.7, 0.75, 0.8])
            means = rng.permutation(np.linspace(1 - high, high, option_count))
            is_reversed = np.arange(len(rows)) // interval % 2 == 1
            self.means[rows] = np.where(is_reversed[:, None], 1 - means, means)

    def divide_trials(self, min_count, max_count):
        """Return codes for consecutive parts of equal length."""
        part_count = self.rng.integers(min_count, max_count + 1)
        return np.arange(self.trial_count) * part_count // self.trial_count

    def simulate(self):
        """Return a `Study` with the columns choice and outcome, and set `choices` and `payoffs`."""
        rng = self.rng
        rate = rng.uniform(0.15, 0.6)
        inverse_temperature = rng.uniform(3, 7)
        self.payoffs = 1 * (rng.random(self.means.shape) < self.means)
        initial_value = 0.0
        if self.has_points:
            self.payoffs = rng.normal(25 + 50 * self.means, 20).round().clip(1, 100).astype(int)
            inverse_temperature /= 50
            initial_value = 50.0
        values = np.full((self.contexts.max() + 1, self.means.shape[1]), initial_value)
        self.choices = np.empty(self.trial_count, int)
        for trial, (context, offered) in enumerate(zip(self.contexts, self.offered, strict=True)):
            logits = inverse_temperature * values[context, offered] * ~self.is_forced[trial]
            choice = rng.choice(offered, p=softmax(logits))
            values[context, choice] += rate * (
                self.payoffs[trial, choice] - values[context, choice]
            )
            self.choices[trial] = choice
        outcomes = self.payoffs[np.arange(self.trial_count), self.choices]
        table = pd.DataFrame({"choice": self.choices + 1, "outcome": outcomes})
        if rng.random() < 0.5:
            table.insert(0, "trial", np.arange(1, self.trial_count + 1))
        is_hidden = self.is_forced[:, None] & (self.offered != self.choices[:, None])
        labels = np.where(is_hidden, "", (self.offered + 1).astype(str))
        explicit_table = table.assign(block=self.contexts, first=labels[:, 0], second=labels[:, 1])
        study = Study(table, explicit_table)
        if self.has_points:
            mean = table.groupby("choice").outcome.mean().mean()
            study.explicit_model = f"bandit[initial_value={mean}]"
        return study

    @property
    def positions(self):
        return (self.offered == self.choices[:, None]).argmax(axis=1)


def simulate_plain(task):
    return task.simulate()


def simulate_named_blocks(task, names=("block",)):
    task.contexts = task.divide_trials(3, 8)
    task.draw_means()
    study = task.simulate()
    study.table[task.rng.choice(names)] = task.contexts + 1
    return study


def simulate_other_blocks(task):
    study = simulate_named_blocks(task, ("run", "session", "game", "Durchgang"))
    study.table["subject"] = 1
    return study


def simulate_restarts(task):
    study = simulate_named_blocks(task)
    study.table["trial"] = study.table.groupby(study.table.pop("block")).cumcount() + 1
    return study


def simulate_people(task):
    task.contexts = task.divide_trials(2, 4)
    task.draw_means()
    study = task.simulate()
    study.table[task.rng.choice(["mouse", "VP", "code"])] = task.contexts + 101
    if "trial" in study.table:
        study.table["trial"] = study.table.groupby(task.contexts).cumcount() + 1
    study.explicit_table["subject"] = task.contexts
    return study


def simulate_reversal_blocks(task):
    blocks = np.arange(task.trial_count) // task.rng.integers(15, 31)
    task.means = np.array([[0.8, 0.2], [0.2, 0.8]])[blocks % 2]
    study = task.simulate()
    study.table["block"] = blocks + 1
    return study


def simulate_pairs(task, is_balanced=True):
    rng = task.rng
    weights = np.ones(rng.integers(2, 4))
    if not is_balanced:
        weights[0] = rng.uniform(2, 4)
    task.contexts = rng.choice(len(weights), task.trial_count, p=weights / weights.sum())
    task.draw_means()
    study = task.simulate()
    name, labels = [("pair", ["AB", "CD", "EF"]), ("cond", [1, 2, 3]), ("Typ", [1, 2, 3])][
        rng.integers(3)
    ]
    study.table[name] = np.array(labels)[task.contexts]
    return study


def simulate_unequal_pairs(task):
    return simulate_pairs(task, is_balanced=False)


def simulate_forced(task, simulate_rest=simulate_plain):
    rng = task.rng
    task.is_forced = rng.random(task.trial_count) < rng.uniform(0.15, 0.35)
    study = simulate_rest(task)
    name, labels = [
        ("trial_type", ["free", "forced"]),
        ("forced", [0, 1]),
        ("free_choice", [1, 0]),
        ("type", [1, 2]),
    ][rng.integers(4)]
    study.table[name] = np.array(labels)[task.is_forced * 1]
    return study


def simulate_forced_pairs(task):
    return simulate_forced(task, simulate_pairs)


def simulate_offered(task, option_counts=(3, 4)):
    """The choice names one of two offered options. Payoffs and images have columns too."""
    rng = task.rng
    option_count = rng.choice(option_counts)
    task.draw_means(option_count)
    options = np.tile(np.arange(option_count), (task.trial_count, 1))
    task.offered = rng.permuted(options, axis=1)[:, :2]
    study = task.simulate()
    stem = rng.choice(["stim", "offer", "Bild"])
    has_payoffs, has_images = rng.random(2) < 0.5
    for position, side in enumerate(["left", "right"]):
        options = task.offered[:, position]
        if has_payoffs:
            study.table[f"value_{side}"] = task.payoffs[np.arange(task.trial_count), options]
        study.table[f"{stem}_{side}"] = options + 1
        if has_images:
            study.table[f"image_{side}"] = [f"{option + 5}.jpg" for option in options]
    return study


def simulate_sides(task):
    study = simulate_offered(task, (2, 3, 4))
    name, labels = [
        ("response", ["left", "right"]),
        ("response", ["j", "f"]),
        ("response", [1, 2]),
        ("choice", [1, 0]),
        ("chose_left", [1, 0]),
    ][task.rng.integers(5)]
    del study.table["choice"]
    study.table[name] = np.array(labels)[task.positions]
    return study


def simulate_swap(task):
    """The choice is a side, and one column says which way round the two options are."""
    task.offered = task.rng.permuted(task.offered, axis=1)
    study = task.simulate()
    study.table["choice"] = np.array(["left", "right"])[task.positions]
    study.table[task.rng.choice(["stim_left", "flipped", "Lage"])] = task.offered[:, 0]
    return study


def simulate_points(task):
    task.has_points = True
    return task.rng.choice([simulate_plain, simulate_named_blocks])(task)


def add_harmless_columns(task, table):
    """Add two to six columns that the learner ignored, or that were computed from its choices."""
    rng = task.rng
    size = task.trial_count
    offered_means = np.take_along_axis(task.means, task.offered, axis=1)
    best = offered_means.argmax(axis=1)
    columns = {
        "rt": rng.integers(300, 1500, size),
        "onset": np.cumsum(rng.uniform(3, 5, size)).round(2),
        "iti": rng.choice([500, 1000, 1500], size),
        "colour": rng.choice(["red", "blue"], size),
        "condition": rng.choice(["tone", "silence"], size),
        "confidence": rng.integers(1, 6, size),
        rng.choice(["half", "Teil"]): 1 + (np.arange(size) >= size / 2),
        "notes": np.where(rng.random(size) < 0.04, "blink", ""),
        "best_side": best + 1,
        "p_left": offered_means[:, 0].round(2),
        "correct": 1 * (task.positions == best),
        "switched": 1 * (np.diff(task.choices, prepend=0) != 0),
        "key": np.array(["s", "k"])[task.positions],
        "won": 1 * (table.outcome > table.outcome.mean()),
        "previous_outcome": table.outcome.shift(fill_value=0),
        "score": table.outcome.cumsum(),
    }
    for name in rng.choice(list(columns), rng.integers(2, 7), replace=False):
        table[str(name)] = columns[name]
    if "p_left" in table:
        table["p_right"] = offered_means[:, 1].round(2)


STRUCTURES = {
    "Interleaved pairs": simulate_pairs,
    "Unequal pairs": simulate_unequal_pairs,
    "`block` numbers reversals": simulate_reversal_blocks,
    "Blocks under another name": simulate_other_blocks,
    "Trial numbers restart": simulate_restarts,
    "People under another name": simulate_people,
    "Forced trials": simulate_forced,
    "Forced trials and pairs": simulate_forced_pairs,
    "The choice names an offered option": simulate_offered,
    "The choice is a side": simulate_sides,
    "One column swaps the sides": simulate_swap,
    "Points from 1 to 100": simulate_points,
}
HARMLESS = {"One run": simulate_plain, "Blocks named `block`": simulate_named_blocks}


def simulate_file(simulate_structure, seed):
    """Return a `Study` of 150 to 300 trials, with harmless columns added."""
    rng = np.random.default_rng(seed)
    task = Task(rng, int(rng.integers(150, 301)))
    study = simulate_structure(task)
    add_harmless_columns(task, study.table)
    return study
