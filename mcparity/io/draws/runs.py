"""Group single-chain files into runs, and keep those of different programs separate."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from mcparity.core.columns.source import DrawSource, join_chains
from mcparity.io.draws.sampler_columns import is_counter
from mcparity.io.draws.weights import get_weight_kind
from mcparity.validation import thresholds
from mcparity.validation.statistics.convergence import diagnose_convergence

_COUNTER_PATTERN = re.compile(r"\d+|(?<![a-zA-Z])[a-zA-Z](?![a-zA-Z])|(?<=[a-z])[A-Z](?![a-zA-Z])")
_SEPARATE_RUN_NOTE = (
    "This file differs from the other single-chain files in its name and its draws, so it is a run "
    "of its own. To make them the chains of one run, number them, as in chain1.csv."
)


def group_into_runs(sources: list[tuple[str, DrawSource]]) -> list[DrawSource]:
    """Join single-chain files that share a format and a numbered name into one run.

    Parameters
    ----------
    sources
        Each file's path and draws. An in-memory object has an empty path.
    """
    by_format: dict[object, dict[str, list[DrawSource]]] = defaultdict(lambda: defaultdict(list))
    for index, (path, draws) in enumerate(sources):
        format_key: object = index  # A unique key, since a multi-chain file is a complete run.
        if draws.shape[0] == 1:
            format_key = (frozenset(draws.columns), draws.index_base, repr(draws.layouts))
        by_format[format_key][_COUNTER_PATTERN.sub("", path)].append(draws)
    runs = []
    for by_name in by_format.values():
        groups = list(by_name.values())
        if len(groups) > 1 and all(len(group) == 1 for group in groups):
            groups = _group_unnumbered_chains([group[0] for group in groups])
        for group in groups:
            if len(group) == 1:
                runs.append(group[0])
            else:
                runs.append(join_chains(group))
    return runs


def _group_unnumbered_chains(chains: list[DrawSource]) -> list[list[DrawSource]]:
    """Group files such as first.csv and second.csv into one run only if their draws agree."""
    if _has_consistent_chains(join_chains(chains)):
        return [chains]
    return [[replace(chain, notes=(*chain.notes, _SEPARATE_RUN_NOTE))] for chain in chains]


def _has_consistent_chains(draws: DrawSource) -> bool:
    """Return whether R-hat is acceptable in the second halves. The first may include burn-in."""
    second_halves = [
        values[:, values.shape[1] // 2 :]
        for name, values in draws.columns.items()
        if not (name.endswith("__") or name in draws.statistics or get_weight_kind(name))
        if np.isfinite(values).all() and not is_counter(values)
    ]
    return not any(
        diagnose_convergence(values).r_hat > thresholds.MAX_R_HAT for values in second_halves
    )
