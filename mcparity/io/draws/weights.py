"""Identify the column that holds the draws' weights."""

from collections.abc import Iterable, Mapping

from mcparity.core.errors import InputError, format_names
from mcparity.core.weights import LOG_WEIGHT_COLUMN, WEIGHT_COLUMN
from mcparity.io.tables.table import normalize_name

_WEIGHT_WORDS = ("weight", "weights", "wt", "wts", "wgt", "multiplicity")
_PREFIXES = ("", "importance", "particle", "sample", "normalised", "normalized", "unnormalized")
_WEIGHT_NAMES = {prefix + word for prefix in _PREFIXES for word in _WEIGHT_WORDS}
_LOG_WEIGHT_NAMES = {log + word for log in ("log", "ln") for word in (*_WEIGHT_NAMES, "w")} | {"lw"}


def get_weight_kind(name: str) -> str | None:
    """Return `WEIGHT_COLUMN` or `LOG_WEIGHT_COLUMN` if `name` is a conventional name for one."""
    normalized_name = normalize_name(name)
    if normalized_name in _WEIGHT_NAMES:
        return WEIGHT_COLUMN
    if normalized_name in _LOG_WEIGHT_NAMES:
        return LOG_WEIGHT_COLUMN
    return None


def find_weights(
    source: str, unused: Iterable[str], rename: Mapping[str, str]
) -> tuple[str, str] | None:
    """Return the name and kind of the weight column, or None if there is none.

    Parameters
    ----------
    source
        The name of the draws, for the error message.
    unused
        The columns that match no parameter.
    rename
        The user's renames, which take precedence over conventional names.
    """
    unused = list(unused)
    candidates = {
        name: rename[name]
        for name in unused
        if rename.get(name) in (WEIGHT_COLUMN, LOG_WEIGHT_COLUMN)
    }
    if not candidates:
        candidates = {name: kind for name in unused if (kind := get_weight_kind(name))}
    if len(candidates) > 1:
        raise InputError(
            f"{source}: the weights could be in {format_names(candidates)}. Choose one with "
            f"--rename NAME={WEIGHT_COLUMN} or --rename NAME={LOG_WEIGHT_COLUMN}."
        )
    return next(iter(candidates.items()), None)
