"""Measure how well a fit of simulated data recovers the true parameters."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from mcparity.studies.fitting.result import Estimate, Recovery
from mcparity.validation.records import NAN

MIN_SUBJECTS = 3


def compute_recovery(estimates: Iterable[Estimate]) -> list[Recovery]:
    """Return the recovery of each method and parameter in the subject-level `estimates`."""
    grouped_rows = defaultdict(list)
    for row in estimates:
        if np.isfinite([row.true_value, row.estimate]).all():
            grouped_rows[row.method, row.parameter].append(
                (row.true_value, row.estimate, row.lower, row.upper)
            )
    recoveries = []
    for (method, parameter), rows in grouped_rows.items():
        if len(rows) < MIN_SUBJECTS:
            continue
        true_values, fitted_values, lower, upper = np.array(rows).T
        coverage = NAN
        if np.isfinite(lower).all():
            coverage = float(np.mean((lower <= true_values) & (true_values <= upper)))
        correlation = NAN
        if np.ptp(true_values) > 0 and np.ptp(fitted_values) > 0:
            correlation = float(np.corrcoef(true_values, fitted_values)[0, 1])
        recoveries.append(Recovery(method, parameter, len(rows), correlation, coverage))
    return recoveries
