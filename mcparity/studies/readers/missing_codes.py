"""Detect sentinel values that encode a missing value, such as -999."""

import re

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.options import MissingCodes, list_missing_codes
from mcparity.io.tables.table import TextTable

_MISSING_CODE_PATTERN = re.compile(r"-?99+|-9")
_OUTLIER_DISTANCE = 3.0  # In multiples of the range of the other values.


def is_outlier(code: float, values: Floats) -> bool:
    """Return whether `code` lies far outside the range of the other finite `values`."""
    other_values = values[np.isfinite(values) & (values != code)]
    if not len(other_values):
        return False
    margin = _OUTLIER_DISTANCE * (np.ptp(other_values) or 2 * abs(other_values[0]))
    return bool(not other_values.min() - margin <= code <= other_values.max() + margin)


def reject_undeclared_code(
    table: TextTable, name: str, values: Floats, model_name: str, codes: MissingCodes
) -> None:
    """Raise an `InputError` if `values`, of the column `name`, contain a likely sentinel.

    The check is skipped if `codes`, the model's `missing` option, is set: the user then knows
    the file's codes.
    """
    if list_missing_codes(codes) or not np.isfinite(values).any():
        return
    for code in (float(np.nanmin(values)), float(np.nanmax(values))):
        if _MISSING_CODE_PATTERN.fullmatch(f"{code:g}") and is_outlier(code, values):
            raise table.create_cell_error(
                name,
                values == code,
                f"far from all other values. Pass {model_name}[missing={code:g}] if it marks a "
                f"missing value, or {model_name}[missing=NA] if it is real.",
            )
