"""How draws differ from the reference, in a word."""

from collections.abc import Sequence

from mcparity.validation.records import Difference, sort_by_abs_z
from mcparity.validation.statistics.sample import LOG_DENSITY

_WIDTH_PATTERNS = {True: "too wide", False: "too narrow"}
_TAIL_PATTERNS = {True: "thin in the tails", False: "heavy in the tails"}
_PATTERNS_BY_KIND = {"mean": "shifted", "ecdf": "misshapen"}


def classify_differences(differences: Sequence[Difference]) -> tuple[str, Difference]:
    """Return the main pattern among significant differences, and the one that shows it best."""
    of_parameters = [each for each in differences if each.of != (LOG_DENSITY,)]
    distant = [each for each in of_parameters if each.kind == "mean" and each.effect_size > 3]
    distant += [each for each in of_parameters if each.is_disjoint]
    if distant:
        return "in the wrong place", distant[0]
    clearest = sort_by_abs_z(of_parameters or differences)[0]
    shown = _select_example(differences, of_parameters, clearest)
    if shown.of == (LOG_DENSITY,) and shown.kind != "tail":
        return _WIDTH_PATTERNS[(shown.value < 0) == (shown.kind == "mean")], shown
    if shown.kind in ("sd", "tail") and clearest.kind == "tail":
        return _TAIL_PATTERNS[(clearest.value < 0) == (clearest.level < 0.5)], clearest
    if shown.kind == "sd":
        return _WIDTH_PATTERNS[shown.value > 0], shown
    return _PATTERNS_BY_KIND.get(shown.kind, "wrong in how parameters go together"), shown


def _select_example(
    differences: Sequence[Difference], of_parameters: list[Difference], clearest: Difference
) -> Difference:
    """Prefer a moment, which says most to a reader, unless something else is far clearer."""
    moments = [
        each
        for each in of_parameters
        if each.kind in ("mean", "sd") and abs(each.z) > abs(clearest.z) / 2
    ]
    shown = max(moments, key=lambda each: each.effect_size, default=clearest)
    # A skewed posterior's mean moves with its width. The log density tells which came first.
    is_width_error = any(
        each.key[:2] == ("mean", (LOG_DENSITY,)) and each.effect_size > shown.effect_size
        for each in differences
    )
    if is_width_error and shown.kind != "tail" and len(shown.of) == 1:
        widths = [each for each in of_parameters if each.kind == "sd"]
        return max(widths, key=lambda each: each.effect_size, default=shown)
    return shown
