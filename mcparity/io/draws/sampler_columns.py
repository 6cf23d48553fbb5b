"""Recognize the columns that hold a sampler's statistics or a counter, and not a parameter."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.validation.statistics.rounding import MIN_CONTINUOUS_LEVELS

# One or two ambiguous names, such as `energy` and `step_size`, could be a model's parameters.
MIN_AMBIGUOUS_NAMES = 3
# A counter decreases only where a chain restarts. A parameter decreases in about half its moves.
MIN_INCREASING_FRACTION = 0.9

_RESERVED_NAME = re.compile(r".*__|.*sample_stats.*|logProb_.*|(minuslogprior|chi2)__.*")


@dataclass(frozen=True)
class ToolColumns:
    """The names of one tool's statistics, in lower case and separated by spaces."""

    distinctive: str  # Any one of these identifies the tool.
    ambiguous: str = ""  # These are statistics only in a file that is identified as the tool's.


_TOOLS = {
    "Turing's HMC": ToolColumns(
        "is_accept hamiltonian_energy hamiltonian_energy_error max_hamiltonian_energy_error "
        "nom_step_size logjoint",
        "lp n_steps acceptance_rate log_density tree_depth numerical_error step_size logprior "
        "loglikelihood is_adapt",
    ),
    "Turing's other samplers": ToolColumns("", "iteration chain lp"),
    "PyMC": ToolColumns(
        "diverging step_size_bar mean_tree_accept max_energy_error index_in_trajectory "
        "reached_max_treedepth model_logp perf_counter_diff perf_counter_start process_time_diff "
        "smallest_eigval largest_eigval",
        "lp energy energy_error step_size n_steps acceptance_rate tree_depth tree_size divergences",
    ),
    "PyMC's Metropolis": ToolColumns("", "accept accepted scaling tune"),
    "nutpie": ToolColumns(
        "diverging maxdepth_reached step_size_bar mean_tree_accept mean_tree_accept_sym "
        "index_in_trajectory",
        "logp energy energy_error step_size n_steps depth tuning",
    ),
    "NumPyro": ToolColumns(
        "diverging accept_prob mean_accept_prob adapt_state.step_size",
        "potential_energy energy num_steps step_size",
    ),
    "BlackJAX": ToolColumns(
        "is_divergent is_turning is_accepted num_integration_steps num_trajectory_expansions",
        "energy step_size acceptance_rate logdensity",
    ),
    "Stan, without underscores": ToolColumns(
        "accept_stat n_leapfrog", "lp stepsize treedepth divergent energy"
    ),
    "MrBayes": ToolColumns("lnl lnpr"),
    "BEAST, RevBayes": ToolColumns("treelikelihood", "posterior joint likelihood prior"),
    "cobaya": ToolColumns("minuslogpost minuslogprior", "chi2"),
    "emcee": ToolColumns("log_prob lnprob"),
    "JAGS, BUGS": ToolColumns("deviance"),
}


def find_statistics(names: Collection[str]) -> frozenset[str]:
    """Return the names that are a sampler's statistics.

    Parameters
    ----------
    names
        All column names of one file, including its counters.
    """
    folded_names = {name.casefold() for name in names}
    if "lp__" in folded_names:  # Stan marks all its statistics, so any other name is the model's.
        folded_names = set()
    statistics: set[str] = set()
    best_match: set[str] = set()  # A file is from one tool, so only its ambiguous names count.
    for tool in _TOOLS.values():
        distinctive = folded_names.intersection(tool.distinctive.split())
        match = distinctive | folded_names.intersection(tool.ambiguous.split())
        statistics |= distinctive
        if distinctive or len(match) >= MIN_AMBIGUOUS_NAMES:
            best_match = max(best_match, match, key=len)
    statistics |= best_match
    return frozenset(
        name for name in names if name.casefold() in statistics or _RESERVED_NAME.fullmatch(name)
    )


def is_draw_index(values: Floats) -> bool:
    """Return whether a column with a counter's name, such as `step`, numbers the draws.

    Parameters
    ----------
    values
        The column in file order, in which chains may be concatenated, interleaved or shuffled.
    """
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < min(MIN_CONTINUOUS_LEVELS, len(values)):
        return False
    increments = np.diff(values)
    if np.sum(increments > 0) >= MIN_INCREASING_FRACTION * np.count_nonzero(increments):
        return True
    # In any row order, the indices are evenly spaced, and the lowest occur once in each chain.
    return bool(np.ptp(np.diff(levels)) == 0 and np.ptp(counts[:MIN_CONTINUOUS_LEVELS]) == 0)


def is_counter(values: Floats) -> bool:
    """Return whether a column of any name holds integers that increase at every draw.

    Parameters
    ----------
    values
        The column as `[chain, draw]`.
    """
    if values.shape[1] < MIN_CONTINUOUS_LEVELS:
        return False
    return bool((np.diff(values) > 0).all() and (values == values.round()).all())
