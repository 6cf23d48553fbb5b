"""Draws from text: tables that are wide or long, and those of R, NIMBLE, CmdStan and getdist."""

import contextlib
import math
import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from mcparity.core.arrays import Floats
from mcparity.core.columns.source import DrawSource, join_chains
from mcparity.core.errors import InputError, format_names
from mcparity.io.draws.sampler_columns import find_statistics, is_draw_index
from mcparity.io.tables.table import NUMBER_PATTERN, TextTable, normalize_name, split_rows

_CHAIN_NAMES = ("chain", "chainid", "chains", "replicateid")
_DRAW_NAMES = ("iteration", "iter", "draw", "sample", "step")
_COUNTER_NAMES = (*_DRAW_NAMES, "gen", "generation", "state")
_KEY_NAMES = ("parameter", "parameters", "variable", "param", "par", "name", "node", "term", "key")
_CHAIN_PREFIX = re.compile(r"chain[ _]?(\d+)[._:](.+)", re.IGNORECASE)
_R_MATRIX_ELEMENT = re.compile(r"(.+?)\.(\d+(?:\.\.\d+)+)\.")  # make.names("Z[2, 1]") is Z.2..1.
_DRAW_VALUE = rf"(?i:{NUMBER_PATTERN}|true|false|[-+]?(?:nan|inf(?:inity)?))"
_CELL_ADVICE = "Fix the cell, or remove that draw."


def read_cmdstan(text: str, table: TextTable) -> DrawSource:
    """Read CmdStan's CSV without its warm-up. `text` is the whole file, with its comments."""

    def get_setting(name: str, default: str) -> str:
        match = re.search(rf"^#\s*{name}\s*=\s*(\w+)", text[:20_000], re.MULTILINE)
        if match is None:
            return default
        return match[1]

    warmup = 0
    saves_warmup = get_setting("save_warmup", "0") in ("1", "true")
    if saves_warmup and get_setting("algorithm", "") != "fixed_param":
        warmup_iterations = int(get_setting("num_warmup", get_setting("warmup", "0")))
        warmup = math.ceil(warmup_iterations / int(get_setting("thin", "1")))
    draws = read_table_draws(table.filter_rows(np.arange(len(table)) >= warmup))
    notes = draws.notes
    if warmup:
        notes += (f"Dropped the {warmup:,} warm-up draws that CmdStan saved.",)
    return replace(draws, notes=notes, index_base=1)


def read_table_draws(table: TextTable) -> DrawSource:
    """Read draws from a wide or long table, split by chain and sorted by any counter column."""
    table = _stack_chain_columns(table)
    table = _pivot_long_table(table)
    table = _restore_matrix_names(table)
    chain_column = _find_chain_column(table)
    counters = _find_counters(table)
    codes, labels = table.encode_labels(chain_column)
    order = np.arange(len(table))
    if counters:
        order = np.argsort(table.parse_numbers(counters[0], _CELL_ADVICE), kind="stable")
    if chain_column is None and counters and not table.get_text(counters[0]).is_unique:
        raise InputError(
            f'{table.source}: "{counters[0]}" repeats, so there seem to be several chains. '
            'Name their column "chain".'
        )
    rows_by_chain = [order[rows] for rows in split_rows(codes[order], len(labels))]
    names = [name for name in table.names if name and name not in (chain_column, *counters)]
    statistics = find_statistics(table.names)
    parsed = {name: _read_column(table, name, name in statistics) for name in names}
    columns = {name: values for name, values in parsed.items() if values is not None}
    if not columns or not len(table):
        return DrawSource(table.source, {})
    chains = []
    for rows in rows_by_chain:
        chain_values = {name: values[None, rows] for name, values in columns.items()}
        chains.append(DrawSource(table.source, chain_values))
    source = replace(join_chains(chains), name=table.source, statistics=statistics)
    if text_columns := [name for name in names if name not in columns]:
        note = f"Not read, as they hold no numbers: {format_names(text_columns, 40)}."
        source = replace(source, notes=(*source.notes, note))
    return replace(source, index_base=1 if chain_column == ".chain" else None)


def _find_chain_column(table: TextTable) -> str | None:
    """Return the name of the chain column, or None.

    A parameter may be called "chain", so the column must hold labels or integers.
    """
    candidates = [
        name
        for name in table.names
        if normalize_name(name) in _CHAIN_NAMES
        if not table.is_numeric(name) or not (table.parse_numbers(name, _CELL_ADVICE) % 1 > 0).any()
    ]
    if len(candidates) > 1:
        raise InputError(
            f"{table.source}: the chain could be in {format_names(candidates)}. Rename all but one."
        )
    return next(iter(candidates), None)


def _find_counters(table: TextTable) -> list[str]:
    """Return the names of the columns that index the draws, in the order of `_COUNTER_NAMES`.

    A parameter may be called "step" or "state", so the values are checked too.
    """
    candidates = [name for name in table.names if normalize_name(name) in _COUNTER_NAMES]
    counters = []
    for name in sorted(candidates, key=lambda name: _COUNTER_NAMES.index(normalize_name(name))):
        if table.is_numeric(name):
            values = table.parse_numbers(name, _CELL_ADVICE)
            if not (values % 1 > 0).any() and is_draw_index(values):
                counters.append(name)
    return counters


def _has_draws(table: TextTable, name: str) -> bool:
    """Return whether most cells near the top are numbers or booleans, or all are undefined."""
    cells = table.get_text(name)[~table.is_missing(name)].head(200)
    if cells.empty:
        return bool((table.get_text(name) != "").any())
    return bool(cells.str.fullmatch(_DRAW_VALUE).mean() > 0.5)


def _read_column(table: TextTable, name: str, is_statistic: bool) -> Floats | None:
    """Return the column's values, or None if it holds text."""
    text = table.get_text(name)
    with contextlib.suppress(ValueError):  # The fast path, for plain numbers.
        return np.array(text.astype("float64"))
    if not _has_draws(table, name):
        return None
    is_empty = np.array(text == "")
    if is_statistic:  # It may be undefined, but an empty cell in the last row means truncation.
        is_empty[:-1] = False
    if is_empty.any():
        raise table.create_cell_error(name, is_empty, f"so that draw is incomplete. {_CELL_ADVICE}")
    return table.parse_numbers(name, _CELL_ADVICE)


def _restore_matrix_names(table: TextTable) -> TextTable:
    names = []
    for name in table.names:
        if match := _R_MATRIX_ELEMENT.fullmatch(name):
            names.append(f"{match[1]}[{match[2].replace('..', ',')}]")
        else:
            names.append(name)
    return replace(table, names=tuple(names))


def read_getdist(table: TextTable, paramnames: str) -> DrawSource:
    """Read a getdist chain, whose columns are weight, negative log posterior and parameters.

    `paramnames` is the text of its .paramnames file, in which derived parameters end in `*`.
    """
    names = [line.split()[0].rstrip("*") for line in paramnames.splitlines() if line.strip()]
    if len(names) + 2 != len(table.names):
        raise InputError(
            f"{table.source} has {len(table.names)} columns, but its .paramnames file calls for "
            f"{len(names) + 2}. Check that they belong together."
        )
    return read_table_draws(replace(table, names=(".weight", "minuslogpost__", *names)))


def _stack_chain_columns(table: TextTable) -> TextTable:
    """Stack chains that are in separate columns, such as NIMBLE's chain1.mu and chain2.mu."""
    columns_by_chain: dict[str, dict[str, pd.Series]] = defaultdict(dict)
    for name in table.names:
        if match := _CHAIN_PREFIX.fullmatch(name):
            columns_by_chain[match[1]][match[2]] = table.get_text(name)
    if not columns_by_chain:
        return table
    if len({frozenset(columns) for columns in columns_by_chain.values()}) > 1:
        raise InputError(
            f"{table.source}: its chains do not all have the same columns. Save it again."
        )
    stacked = pd.concat(
        pd.DataFrame(columns | {".chain": chain}) for chain, columns in columns_by_chain.items()
    )
    return _replace_cells(table, stacked)


def _pivot_long_table(table: TextTable) -> TextTable:
    """Pivot a table with one row per parameter and draw to one with a column per parameter."""
    key_columns = (name for name in table.names if normalize_name(name) in _KEY_NAMES)
    key_column = next((name for name in key_columns if not table.is_numeric(name)), None)
    value_columns = (name for name in table.names if normalize_name(name) in ("value", "values"))
    value_column = next(value_columns, None)
    if key_column is None or value_column is None:
        return table
    index_columns = [
        name for name in table.names if normalize_name(name) in (*_CHAIN_NAMES, *_DRAW_NAMES)
    ]
    long = pd.DataFrame(
        {name: table.get_text(name) for name in (*index_columns, key_column, value_column)}
    )
    # With no counter, a parameter's draws are in the order of their rows.
    long["_repeat"] = long.groupby([*index_columns, key_column]).cumcount()
    has_counter = any(normalize_name(name) in _DRAW_NAMES for name in index_columns)
    if has_counter and long["_repeat"].any():
        problem = "twice in one draw. Put its index into its name, as in b[1]."
        raise table.create_cell_error(key_column, long["_repeat"] > 0, problem)
    draw_ids = long.groupby([*index_columns, "_repeat"], sort=False).ngroup()
    wide = long.assign(_draw=draw_ids).pivot(index="_draw", columns=key_column, values=value_column)
    first_rows = long[~draw_ids.duplicated()]
    frame = pd.concat([first_rows[index_columns], wide.set_axis(first_rows.index)], axis=1)
    return _replace_cells(table, frame.fillna(""))


def _replace_cells(table: TextTable, frame: pd.DataFrame) -> TextTable:
    cells = frame.set_axis(range(frame.shape[1]), axis=1).astype(str)
    return replace(table, names=tuple(map(str, frame.columns)), cells=cells)
