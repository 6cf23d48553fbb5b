"""Conversion of results to DataFrames, at full precision."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from typing import Any

import pandas as pd

from mcparity.core.errors import escape_surrogates
from mcparity.reporting import results
from mcparity.samplers.protocol import Cost
from mcparity.validation.bench.ranking import rank_runs
from mcparity.validation.bench.timing import BenchRun
from mcparity.validation.records import ParameterSummary, Run

_KEY_COLUMNS = ("model", "case", "sampler")
_VERDICT_COLUMNS = (*_KEY_COLUMNS, "verdict", "cause")
_MESSAGE_COLUMNS = ("reason", "advice")
_COST_COLUMNS = [field.name for field in fields(Cost)]


def _create_frame(rows: Sequence[Sequence[Any]], names: Sequence[str]) -> pd.DataFrame:
    escaped_rows = [
        [escape_surrogates(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    ]
    return pd.DataFrame(escaped_rows, columns=names)


def _tabulate_attributes(records: Sequence[Any], names: Iterable[str]) -> pd.DataFrame:
    names = list(names)
    return _create_frame([[getattr(record, name) for name in names] for record in records], names)


def _tabulate_ranked_runs(
    runs: Sequence[Run] | Sequence[BenchRun], names: Iterable[str]
) -> pd.DataFrame:
    table = _tabulate_attributes(runs, (*_VERDICT_COLUMNS, *names))
    table.insert(len(_VERDICT_COLUMNS), "rank", pd.array(rank_runs(runs), "Int64"))
    return table


def tabulate_validation(result: results.ValidationResult) -> pd.DataFrame:
    """Return one row per run, with its verdict, diagnostics and cost."""
    names = ("agrees_within", "r_hat", "ess_bulk", "ess_tail", "ess_per_second", "chains", "draws")
    table = _tabulate_ranked_runs(result.runs, (*names, "acceptance", "divergences"))
    costs = _tabulate_attributes([run.cost for run in result.runs], _COST_COLUMNS)
    return pd.concat([table, costs, _tabulate_attributes(result.runs, _MESSAGE_COLUMNS)], axis=1)


def tabulate_parameters(result: results.ValidationResult) -> pd.DataFrame:
    """Return one row per run and parameter, with the parameter's summary statistics."""
    numeric_columns = [field.name for field in fields(ParameterSummary) if field.type is float]
    rows = []
    for run in result.runs:
        keys = [getattr(run, name) for name in _KEY_COLUMNS]
        for parameter, summary in run.parameters.items():
            rows.append([*keys, parameter, *map(asdict(summary).get, numeric_columns)])
    return _create_frame(rows, [*_KEY_COLUMNS, "parameter", *numeric_columns])


def tabulate_audit(result: results.AuditResult) -> pd.DataFrame:
    """Return one row per run, with its verdict and what was measured."""
    measurements = ("transitions", "pairs", "max_imbalance", "drift_z")
    return _tabulate_attributes(result.runs, (*_VERDICT_COLUMNS, *measurements, *_MESSAGE_COLUMNS))


def tabulate_calibration(result: results.CalibrationResult) -> pd.DataFrame:
    """Return one row per run, with its verdict and simulation counts."""
    return _tabulate_attributes(
        result.runs, (*_VERDICT_COLUMNS, "simulations", "short", *_MESSAGE_COLUMNS)
    )


def tabulate_bench(result: results.BenchResult) -> pd.DataFrame:
    """Return one row per run, with its verdict, efficiency and median cost."""
    rates = ("ess_per_second", "lowest_ess_per_second", "highest_ess_per_second")
    per_call = ("ess_per_density_call", "ess_per_gradient", "gradients_to_low_bias")
    table = _tabulate_ranked_runs(result.runs, (*rates, *per_call, "of_baseline", "tolerance"))
    costs = pd.DataFrame(
        {name: [run.compute_median_cost(name) for run in result.runs] for name in _COST_COLUMNS}
    )
    return pd.concat([table, costs, _tabulate_attributes(result.runs, _MESSAGE_COLUMNS)], axis=1)


def tabulate_geweke(result: results.GewekeResult) -> pd.DataFrame:
    """Return one row per quantity, with its z-scores and the fraction of draws that moved."""
    rows = [
        [name, quantity.level_z, quantity.spread_z, quantity.moved]
        for name, quantity in result.quantities.items()
    ]
    return _create_frame(rows, ["quantity", "level_z", "spread_z", "moved"])


def tabulate_two_samples(result: results.TwoSamplesResult) -> pd.DataFrame:
    """Return one row per quantity, with both samples' moments and the difference in means."""
    z_scores = {
        difference.of[0]: difference.z
        for difference in result.differences
        if difference.kind == "mean"
    }
    rows = [
        [name, *quantity.means, *quantity.sds, *quantity.mcses, quantity.shift, z_scores.get(name)]
        for name, quantity in result.quantities.items()
    ]
    moment_columns = ["mean_a", "mean_b", "sd_a", "sd_b", "mcse_a", "mcse_b"]
    return _create_frame(rows, ["quantity", *moment_columns, "shift", "z"])
