"""The records of a validation. Every view renders them, and report.json stores them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, Self

from mcparity.models.model import Case
from mcparity.samplers.faults import Fault
from mcparity.samplers.protocol import Cost
from mcparity.validation.counterexample import Counterexample
from mcparity.validation.thresholds import MARGIN_Z, OUTSIDE_Z, SIGNIFICANT_Z, TAIL_LEVELS

# The share of draws beyond the 0.1% quantile that slow mixing cannot explain. By Markov's
# inequality, a stationary chain reaches it with probability about 0.001, however slow it is.
DISJOINT_SHARE = 0.9
# If no draw has more than this share of the weight, the tail of the weights does not matter.
NEGLIGIBLE_WEIGHT_SHARE = 1e-3

type Verdict = Literal["pass", "fail", "inconclusive", "skipped"]

NAN = math.nan


def combine_verdicts(verdicts: Iterable[str]) -> Verdict:
    """Return the overall verdict. A pass requires at least one run, and that all runs pass."""
    distinct = set(verdicts)
    if "fail" in distinct:
        return "fail"
    if distinct == {"pass"}:
        return "pass"
    return "inconclusive"


class Cause(StrEnum):
    """The cause of a verdict, as listed in docs/reports.md.

    Each cause has one verdict, except for `copies` in `compare`.
    """

    verdict: Verdict

    def __new__(cls, key: str, verdict: Verdict = "inconclusive") -> Self:
        cause = str.__new__(cls, key)
        cause._value_ = key
        cause.verdict = verdict
        return cause

    AGREES = "agrees", "pass"
    INVARIANT = "invariant", "pass"
    BALANCED = "balanced", "pass"
    CALIBRATED = "calibrated", "pass"
    MODEL = "model", "fail"
    RAISED = "raised", "fail"
    CRASHED = "crashed", "fail"
    PROTOCOL = "protocol", "fail"
    BAD_DRAWS = "bad-draws", "fail"
    COPIES = "copies", "fail"
    FROZEN = "frozen", "fail"
    STALE = "stale", "fail"
    NOT_INVARIANT = "drift", "fail"
    WRONG_ANSWERS = "wrong-answers", "fail"
    BIAS = "bias", "fail"
    DIFFERS = "differs", "fail"
    MISCALIBRATED = "miscalibrated", "fail"
    LESS_EFFICIENT = "less-efficient", "fail"
    SKIPPED = "skipped", "skipped"
    OUT_OF_REACH = "out-of-reach", "skipped"
    NOT_RUN = "not-run", "skipped"
    FIRST_LOOK = "first-look", "skipped"
    SLOW = "slow"
    STICKY = "sticky"
    TOO_FEW_DRAWS = "too-few-draws"
    TOO_FEW_SIMULATIONS = "too-few-simulations"
    UNCONFIRMED = "unconfirmed"
    BURN_IN = "burn-in"
    SINGLE_CHAIN = "single-chain"
    WARM_UP = "warm-up"
    NOT_COMPARED = "not-compared"
    NOT_APPLICABLE = "not-applicable"
    WEIGHTS = "weights"
    IGNORES_DATA = "ignores-data"
    REFERENCE = "reference"
    TIMEOUT = "timeout"
    ERROR = "error"


@dataclass(frozen=True)
class Finding:
    cause: Cause
    reason: str
    advice: str = ""
    pattern: str = ""  # How the draws differ, where they do.
    likely_causes: tuple[str, ...] = ()  # Those that `advice` lists.

    @classmethod
    def from_fault(cls, fault: Fault) -> "Finding":
        return cls(Cause(fault.cause), fault.reason, fault.advice)

    @property
    def verdict(self) -> Verdict:
        return self.cause.verdict


@dataclass(frozen=True, kw_only=True)
class RunVerdict:
    """What every kind of run records: one sampler, or one set of draws, on one case."""

    model: str
    case: str
    sampler: str
    verdict: Verdict
    cause: str = ""
    reason: str
    advice: str = ""

    @classmethod
    def from_finding(cls, case: Case, sampler: str, finding: Finding, **fields: Any) -> Self:
        run = {"model": case.model_name, "case": case.name, "sampler": sampler}
        messages = {
            "cause": finding.cause.value,
            "reason": finding.reason,
            "advice": finding.advice,
        }
        return cls(verdict=finding.verdict, **run, **messages, **fields)

    def replace_finding(self, finding: Finding) -> Self:
        """Return a copy with the verdict, cause and messages of `finding`."""
        return replace(
            self,
            verdict=finding.verdict,
            cause=finding.cause.value,
            reason=finding.reason,
            advice=finding.advice,
        )

    @property
    def label(self) -> str:
        return f"{self.model} / {self.case}"


@dataclass(frozen=True)
class ReferenceDefect:
    """Why a reference cannot decide a verdict, and what the user can do about it."""

    reason: str
    advice: str


@dataclass(frozen=True)
class Difference:
    """One statistic of the draws, minus that of the reference."""

    kind: str  # mean, sd, ecdf, tail, or a kind of dependence such as correlation
    of: tuple[str, ...]
    level: float  # The reference's quantile, for ecdf and tail.
    value: float
    error: float
    unit: float  # The margin at a tolerance of 1.
    reference_error: float = 0.0  # The reference's part of `error`.

    @property
    def key(self) -> tuple[str, tuple[str, ...], float]:
        """The identifier of the statistic."""
        return self.kind, self.of, self.level

    @property
    def kind_label(self) -> str:
        """The display name of `kind`."""
        return {"ecdf": "ECDF", "tail": "far tails"}.get(self.kind, self.kind)

    @property
    def z(self) -> float:
        return self.value / self.error

    @property
    def effect_size(self) -> float:
        """The difference, in the tolerance's units."""
        return abs(self.value) / self.unit

    @property
    def min_tolerance(self) -> float:
        """The smallest tolerance whose margin contains the difference with 95% confidence."""
        return self.effect_size + MARGIN_Z * self.error / self.unit

    def is_out_of_tolerance(self, tolerance: float) -> bool:
        """Return whether the difference exceeds its margin by `OUTSIDE_Z` standard errors."""
        return abs(self.value) - OUTSIDE_Z * self.error > tolerance * self.unit

    @property
    def is_disjoint(self) -> bool:
        """Whether nearly all draws lie beyond the reference's outermost quantile."""
        excess_share = self.value if self.level < 0.5 else -self.value
        is_outermost = self.kind == "tail" and min(self.level, 1 - self.level) < 2 * TAIL_LEVELS[0]
        return is_outermost and excess_share > DISJOINT_SHARE

    @property
    def missing_tail_share(self) -> float:
        """The missing share of the mass beyond a tail quantile, or 0 for other statistics."""
        if self.kind not in ("ecdf", "tail") or self.level == 0.5:
            return 0.0
        if self.level < 0.5:
            return -self.value / self.level
        return self.value / (1 - self.level)

    @property
    def names_label(self) -> str:
        return " and ".join(filter(None, [", ".join(self.of[:-1]), self.of[-1]]))

    def format_description(self, include_z: bool = True) -> str:
        names = self.names_label
        size = abs(self.value)
        direction = "high" if self.value > 0 else "low"
        match self.kind:
            case "mean":
                text = f"the mean of {names} is {size:.2g} sd too {direction}"
            case "sd":
                text = f"the sd of {names} is {size:.1%} too {direction}"
            case "ecdf" | "tail":
                side = "below"
                expected = self.level
                observed = self.level + self.value
                if self.level > 0.5:
                    side = "above"
                    expected = 1 - expected
                    observed = 1 - observed
                text = (
                    f"{100 * max(observed, 0):.3g}% of the draws of {names} lie {side} a point "
                    f"that {100 * expected:.3g}% should"
                )
            case _:
                text = f"the {self.kind} of {names} is {size:.2g} too {direction}"
        if include_z:
            text += f" (z = {self.z:.1f})"
        return text


def sort_by_abs_z(differences: Iterable[Difference]) -> tuple[Difference, ...]:
    """Return the differences by descending |z|."""
    return tuple(sorted(differences, key=lambda difference: -abs(difference.z)))


def select_clearest_differences(differences: Iterable[Difference]) -> list[Difference]:
    """Return the difference with the largest |z| for each quantity and kind of statistic."""
    clearest: dict[tuple[str, ...], Difference] = {}
    for difference in differences:
        key = (difference.kind, *(difference.of if len(difference.of) == 1 else ()))
        if key not in clearest or abs(difference.z) > abs(clearest[key].z):
            clearest[key] = difference
    return list(clearest.values())


@dataclass(frozen=True)
class CheckRecord:
    """One check of a run. `status` is pass, fail, suspicious, undecided or skipped."""

    name: str
    status: str
    reason: str


@dataclass(frozen=True)
class ParameterSummary:
    mean: float
    sd: float
    mcse_mean: float
    r_hat: float
    ess_bulk: float
    ess_tail: float
    reference_mean: float
    reference_sd: float
    histogram: list[float]  # On the bins of the reference's marginal.
    ecdf_difference: list[float]  # At the reference's quantiles.


@dataclass(frozen=True)
class WeightDiagnostics:
    """The diagnostics of the weights of several independent calls, or chains."""

    calls: int = 0
    ess: float = NAN  # Kish's: 1 / the sum of the squared shares.
    pareto_k: float = NAN  # The shape of their tail, from ArviZ. Infinite if a few hold them all.
    largest: float = NAN  # The largest share that one draw has.
    spread: float = NAN  # Between calls, in sds of the posterior.

    @property
    def effective_pareto_k(self) -> float:
        """Pareto k, or NaN where no weight is large enough to matter."""
        return self.pareto_k if self.largest >= NEGLIGIBLE_WEIGHT_SHARE else NAN


@dataclass(frozen=True, kw_only=True)
class Run(RunVerdict):
    pattern: str = ""
    families: list[str] = field(default_factory=list)  # Of samplers that work as this one does.
    approximate: bool = False
    chains: int = 0
    draws: int = 0  # Over all chains, before warm-up is dropped and before thinning.
    r_hat: float = NAN  # These three are the worst over the parameters.
    ess_bulk: float = NAN
    ess_tail: float = NAN
    ess_per_second: float = NAN
    agrees_within: float = NAN  # The least tolerance that the differences so far fit inside.
    different_z: float = SIGNIFICANT_Z  # The |z| that makes a difference real, among so many.
    acceptance: float = NAN
    divergences: int = 0
    # A run with weights has no R-hat.
    weights: WeightDiagnostics = field(default_factory=WeightDiagnostics)
    cost: Cost = field(default_factory=Cost)
    parameters: dict[str, ParameterSummary] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)  # The worst of each kind.
    notes: list[str] = field(default_factory=list)
    draws_file: str = ""
    checks: list[CheckRecord] = field(default_factory=list)  # In the order in which they ran.
    counterexample: Counterexample | None = None
    likely_causes: list[str] = field(default_factory=list)  # Only without a counterexample.

    @property
    def ess(self) -> float:
        return min(self.ess_bulk, self.ess_tail)


@dataclass(frozen=True)
class Marginal:
    """A quantity's reference posterior, for plots."""

    mean: float
    sd: float
    edges: list[float]
    histogram: list[float]
    quantiles: list[float]  # At evenly spaced levels, without 0 and 1.
    sd_of_square: float = NAN


@dataclass(frozen=True)
class DensityParity:
    """How the hand-written density compares with PyMC's. With no points, there is only one."""

    fault: str = ""
    offset: float = 0.0  # Hand-written minus PyMC.
    points: int = 0
    depths: list[float] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    advice: str = ""
    gradient_points: int = 0  # At which a hand-written gradient was checked.


@dataclass(frozen=True)
class CaseRecord:
    model: str
    case: str
    priors: list[str]
    size: int
    dim: int
    method: str  # How the reference was made.
    at_bound: bool  # Whether a bound lies within reach of the posterior.
    parity: DensityParity
    curves: dict[str, Marginal]
    nuts: Run  # PyMC's NUTS, held against the reference like any sampler.
    notes: list[str]

    @property
    def label(self) -> str:
        return f"{self.model} / {self.case}"


@dataclass(frozen=True)
class SamplerDiagnosis:
    """What one sampler's failures have in common, over all cases."""

    sampler: str
    shows: list[str]
    suspects: list[str]
