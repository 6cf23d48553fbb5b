"""The hand-written density and PyMC's must differ by one constant."""

from dataclasses import replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.errors import format_exception
from mcparity.models.density import Term
from mcparity.models.model import Model
from mcparity.models.modes import Modes
from mcparity.models.protocols import HasPymc, get_trusted_density
from mcparity.models.transform import Transform
from mcparity.validation import thresholds
from mcparity.validation.diagnostics.jacobian import find_jacobian_fault
from mcparity.validation.diagnostics.reference_draws import find_fault_in_draws
from mcparity.validation.records import DensityParity
from mcparity.validation.reference.probes import REGION_LABELS, DensityProbes
from mcparity.validation.reference.solution import Solution

# Depth is how far a point's log density lies below the highest one.
PARITY_RELATIVE = 1e-11  # Rounding error in long sums.
PARITY_STRICT_DEPTH = 25  # Past this depth, a correct but naive log(1 - p) loses its precision.
PARITY_DEEP_RELATIVE = 0.01  # There, an error counts only above this share of the depth.
PARITY_UNDERFLOW_DEPTH = 35  # Past this depth, a naive log(1 - p) may return -inf.
PARITY_IGNORED_DEPTH = 500  # Past this depth, either density may underflow.

_BULK_REGION = 0
_OUT_OF_BOUNDS_REGION = 3
_DENSITY_ADVICE = (
    "Fix whichever of the two is wrong. Usual causes: a prior or likelihood term dropped or "
    "counted twice, a precision or variance in place of an sd, data cast to integers, a state "
    "updated before it is scored."
)
_GRADIENT_ADVICE = "Usual causes: a wrong sign, a dropped term, a missing factor of the chain rule."


def check_parity(model: Model, solution: Solution) -> DensityParity:
    """Check the hand-written or supplied parts: Jacobians, density, gradient and draws."""
    if fault := find_jacobian_fault(model, solution.reference.draws.flat_points):
        return DensityParity(fault, advice="Fix the transform's log_jac_det.")
    parity = DensityParity()
    if isinstance(model, HasPymc) and model.hand_written_terms and solution.density_probes:
        parity = _check_density(model, solution.density_probes)
    if not parity.fault and solution.gradient_probes:
        fault = solution.gradient_probes.find_fault(model)
        point_count = solution.gradient_probes.points.shape[1]
        parity = replace(parity, fault=fault, advice=_GRADIENT_ADVICE, gradient_points=point_count)
    is_supplied = solution.source == "file" or (
        solution.is_supplied and not isinstance(model, HasPymc)
    )
    if not parity.fault and is_supplied:
        modes = Modes(solution.modes, get_trusted_density(model), Transform(model.bounds))
        points = solution.reference.draws.flat_points
        if description := find_fault_in_draws(points, model.names, modes):
            fault = f"The reference's draws do not follow the density: {description}."
            parity = replace(parity, fault=fault, advice="Fix whichever of the two is wrong.")
    if parity.fault:
        return parity
    return replace(parity, advice="")


def _check_density(model: HasPymc, probes: DensityProbes) -> DensityParity:
    expected = np.nan_to_num(probes.log_prior + probes.log_likelihood, nan=-np.inf, neginf=-np.inf)
    depths = np.where(probes.regions == _OUT_OF_BOUNDS_REGION, 0.0, expected.max() - expected)
    actual, exceptions = _evaluate_term(model, "posterior", probes.points)
    offset, errors, is_mismatch = _find_mismatches(actual, expected, depths, probes)

    fault = ""
    if is_mismatch.any():
        candidates = np.flatnonzero(
            is_mismatch & (probes.regions == probes.regions[is_mismatch].min())
        )
        index = candidates[np.nan_to_num(np.abs(errors[candidates]), nan=np.inf).argmax()]
        pairs = zip(model.names[:6], probes.points[:6, index], strict=True)
        location = ", ".join(f"{name} = {value:.5g}" for name, value in pairs)
        if index in exceptions:
            description = f"it raises {exceptions[index]}"
        elif np.isnan(actual[index]):
            description = "it is NaN, or raises an arithmetic error"
        elif np.isfinite(errors[index]):
            description = f"it is off by {errors[index]:+.3g} beyond a constant"
        else:
            description = (
                f"it is {actual[index]:.4g} where PyMC's is {expected[index] + offset:.4g}"
            )
        regions = " and ".join(
            REGION_LABELS[int(region)] for region in np.unique(probes.regions[is_mismatch])
        )
        fault = f"The hand-written density differs from PyMC's {regions}: "
        fault += f"at {location}, {description}."
        fault += _describe_faulty_term(model, probes, depths, is_mismatch)
    is_plottable = np.isfinite(errors) & (depths < PARITY_IGNORED_DEPTH)
    plotted_indices = np.flatnonzero(is_plottable)[::4]
    plotted_depths = depths[plotted_indices].round(3).tolist()
    plotted_errors = errors[plotted_indices].tolist()
    return DensityParity(
        fault, offset, len(actual), plotted_depths, plotted_errors, _DENSITY_ADVICE
    )


def _evaluate_term(model: Model, term: Term, points: Floats) -> tuple[Floats, dict[int, str]]:
    """Return `term` at `points`, with NaN where user code raised, and those errors by index."""
    values = np.full(points.shape[1], np.nan)
    exceptions = {}
    try:
        return model.get_density(term)(points), {}
    except Exception:
        for j in range(len(values)):
            try:
                values[j] = model.get_density(term)(points[:, [j]])[0]
            except Exception as error:
                exceptions[j] = format_exception(error)
                # If the first four points all raise, assume that all do: raising may be slow.
                if len(exceptions) > j >= 3:
                    return values, dict.fromkeys(range(len(values)), exceptions[j])
    return values, exceptions


def _find_mismatches(
    actual: Floats, expected: Floats, depths: Floats, probes: DensityProbes
) -> tuple[float, Floats, np.ndarray]:
    """Return the constant offset, the errors after subtracting it, and a mask of mismatches."""
    with np.errstate(invalid="ignore"):
        differences = actual - expected
        bulk_differences = differences[(probes.regions == _BULK_REGION) & np.isfinite(differences)]
        offset = float(np.median(bulk_differences)) if len(bulk_differences) else 0.0
        errors = differences - offset
        # In many dimensions, even the bulk lies about dim / 2 below the maximum log density.
        excess_depths = depths - len(probes.points) / 2
        magnitudes = np.abs(np.nan_to_num(expected, neginf=0)) + abs(offset)
        tolerances = (
            thresholds.PARITY_ABSOLUTE + PARITY_RELATIVE * magnitudes + probes.rounding_error
        )
        tolerances += np.where(
            excess_depths > PARITY_STRICT_DEPTH,
            PARITY_DEEP_RELATIVE * depths,
            0,
        )
        is_match = (np.abs(errors) <= tolerances) & np.isfinite(errors)
    is_match |= np.isneginf(actual) & (
        np.isneginf(expected) | (excess_depths > PARITY_UNDERFLOW_DEPTH)
    )
    is_negligible = ~(actual - offset > expected.max() - PARITY_IGNORED_DEPTH)
    is_match |= (excess_depths > PARITY_IGNORED_DEPTH) & is_negligible
    return offset, errors, ~is_match


def _describe_faulty_term(
    model: HasPymc, probes: DensityProbes, depths: Floats, is_mismatch: np.ndarray
) -> str:
    is_interior_mismatch = is_mismatch & (probes.regions != _OUT_OF_BOUNDS_REGION)
    if not is_interior_mismatch.any():
        return " The error is in the support: outside it, the density must be -inf."
    terms: dict[Term, Floats] = {"prior": probes.log_prior, "likelihood": probes.log_likelihood}

    def has_mismatch(term: Term) -> bool:
        actual = _evaluate_term(model, term, probes.points)[0]
        is_term_mismatch = _find_mismatches(actual, terms[term], depths, probes)[2]
        return bool(is_term_mismatch[is_interior_mismatch].any())

    faulty_terms = [
        term for term in terms if term in model.hand_written_terms and has_mismatch(term)
    ]
    if "prior" not in model.hand_written_terms:
        return " Give the Twin log_prior and log_likelihood to learn which one is wrong."
    if not faulty_terms:
        return ""
    return f" The error is in the {' and the '.join(faulty_terms)}."
