"""The verdict on a calibration: do the ranks' ECDFs stay in their simultaneous band?"""

from dataclasses import dataclass, field, replace

import numpy as np

from mcparity.core.arrays import Floats, Ints
from mcparity.models.model import Case
from mcparity.validation import thresholds
from mcparity.validation.calibration.bands import compute_simultaneous_band
from mcparity.validation.calibration.behaviour import SamplerBehaviour
from mcparity.validation.calibration.ranks import RankBatch
from mcparity.validation.records import Cause, Finding, RunVerdict

CALIBRATION_MAX_LOW_ESS_SHARE = 0.02  # A larger share of low-ESS simulations could distort ranks.
CALIBRATION_MIN_SIMULATIONS = 100  # With fewer, the bands are too wide for a pass to say much.

LOG_LIKELIHOOD = "log-likelihood"
_RANK_COUNT = thresholds.CALIBRATION_DRAWS + 1
_IGNORES_DATA_REASON = (
    "The sampler read neither the data nor the density, so it never saw the simulated data."
)
_IGNORES_DATA_ADVICE = "Take the observations from target.data, since each simulation has its own."


@dataclass(frozen=True, kw_only=True)
class CalibrationRun(RunVerdict):
    simulations: int = 0
    short: int = 0
    # Per quantity, the share of simulations at or below each rank; and the band that holds them.
    ecdfs: dict[str, list[float]] = field(default_factory=dict)
    lower: list[float] = field(default_factory=list)
    upper: list[float] = field(default_factory=list)


def _find_drifting_parameter(names: tuple[str, ...], probes: list[Floats]) -> str:
    """Return a parameter whose chains leave the posterior in the low-ESS `probes`, or ""."""
    if len(probes) < CALIBRATION_MIN_SIMULATIONS / 2:
        return ""
    sqrt_count = np.sqrt(len(probes))
    for name, (start, first, last) in zip(names, np.transpose(probes), strict=True):
        depends_on_start = (
            abs(np.corrcoef(start, first)[0, 1]) * sqrt_count > thresholds.SIGNIFICANT_Z
        )
        if not depends_on_start:
            continue
        for changes in (last - start, last**2 - start**2):
            if abs(changes.mean()) * sqrt_count > thresholds.SIGNIFICANT_Z * changes.std():
                return name
    return ""


def evaluate_ranks(
    case: Case, sampler: str, batches: list[RankBatch], behaviour: SamplerBehaviour
) -> CalibrationRun:
    """Compare the rank ECDFs of `batches` with their band, and return the verdict."""
    for batch in batches:
        if batch.fault:
            return CalibrationRun.from_finding(case, sampler, batch.fault)
    ranks = np.array([row for batch in batches for row in batch.ranks])
    probes = [probe for batch in batches for probe in batch.low_ess_probes]
    simulation_count = len(ranks)
    low_ess_count = len(probes)
    quantities = (*case.model.names, LOG_LIKELIHOOD)
    lower, upper = compute_simultaneous_band(
        simulation_count, _RANK_COUNT, thresholds.FALSE_ALARM_RATE / len(quantities)
    )
    cumulative_counts = np.array(
        [np.bincount(column, minlength=_RANK_COUNT).cumsum() for column in ranks.T]
    )
    excess = np.maximum(cumulative_counts - upper, lower - cumulative_counts).max(axis=1)
    resolution = float((upper - lower).max() / 2 / simulation_count)

    if not behaviour.reads_data and (excess[:-1].max() > 0 or low_ess_count):
        finding = Finding(Cause.IGNORES_DATA, _IGNORES_DATA_REASON, _IGNORES_DATA_ADVICE)
    elif behaviour.is_markov and (name := _find_drifting_parameter(case.model.names, probes)):
        finding = Finding(
            Cause.NOT_INVARIANT,
            f"The chains do not converge, and started from the true {name} they leave the "
            "posterior.",
            "Usual causes: a missing Jacobian or Hastings term.",
        )
    elif (
        low_ess_count > CALIBRATION_MAX_LOW_ESS_SHARE * simulation_count
        and excess.max() <= low_ess_count
    ):
        # The simulations with a low ESS alone could explain the ECDF's deviation.
        finding = Finding(
            Cause.SLOW,
            f"{low_ess_count:,} of {simulation_count:,} simulations did not reach an ESS of "
            f"{thresholds.CALIBRATION_ESS} in {thresholds.CALIBRATION_MAX_DRAWS:,} draws, so their "
            "ranks are unreliable.",
            "Size the steps from target.scale: simulated data sets differ widely.",
        )
    elif excess.max() > 0:
        finding = _describe_miscalibration(quantities, ranks, excess)
        if not behaviour.reads_data:  # Each parameter's ranks are right, so it returns the prior.
            finding = replace(
                finding,
                reason=f"{finding.reason} {_IGNORES_DATA_REASON}",
                advice=_IGNORES_DATA_ADVICE,
            )
    elif simulation_count < CALIBRATION_MIN_SIMULATIONS:
        reason = (
            f"{simulation_count} simulations could show only errors above {resolution:.2f} in an "
            "ECDF."
        )
        advice = f"Run at least {CALIBRATION_MIN_SIMULATIONS} simulations."
        finding = Finding(Cause.TOO_FEW_SIMULATIONS, reason, advice)
    else:
        reason = f"All rank ECDFs stay in their band, at most {resolution:.3f} from uniform."
        finding = Finding(Cause.CALIBRATED, reason)
    return CalibrationRun.from_finding(
        case,
        sampler,
        finding,
        simulations=simulation_count,
        short=low_ess_count,
        ecdfs=dict(zip(quantities, (cumulative_counts / simulation_count).tolist(), strict=True)),
        lower=(lower / simulation_count).tolist(),
        upper=(upper / simulation_count).tolist(),
    )


def _describe_miscalibration(quantities: tuple[str, ...], ranks: Ints, excess: Floats) -> Finding:
    failed_names = " and ".join(
        name for name, amount in zip(quantities, excess, strict=True) if amount > 0
    )
    index = -1  # The log-likelihood, unless a parameter leaves its band.
    if excess[:-1].max() > 0:
        index = int(excess[:-1].argmax())
    centred_ranks = (ranks[:, index] + 0.5) / _RANK_COUNT - 0.5
    # Both are scaled by their sd under uniform ranks: that of the value, and that of its square.
    shift = centred_ranks.mean() * 12**0.5
    spread = (np.mean(centred_ranks**2) - 1 / 12) * 180**0.5
    if index == -1:
        direction = "worse" if shift > 0 else "better"
        description = f"the draws fit the data {direction} than the true parameters do"
        causes = "the likelihood is dropped, tempered or counted twice; parameters are out of step"
    elif abs(shift) > abs(spread):
        direction = "low" if shift > 0 else "high"
        description = f"the draws of {quantities[index]} are too {direction}"
        causes = "a missing Jacobian or Hastings term; a wrong prior"
    else:
        direction = "narrow" if spread > 0 else "wide"
        description = f"the draws of {quantities[index]} are too {direction}"
        causes = "a term counted twice or tempered; only accepted draws stored; stuck chains"
    reason = f"The ranks of {failed_names} leave their band: {description}."
    return Finding(Cause.MISCALIBRATED, reason, f"Usual causes: {causes}.")
