"""Records of a fit's results: estimates, model ranking, predictive checks and plot data."""

from dataclasses import dataclass, field

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.models.protocols import FitToData
from mcparity.validation.records import NAN


@dataclass(frozen=True)
class Estimate:
    """One row of the table of estimates. A value that is inapplicable or undefined is NaN."""

    subject: str
    method: str
    parameter: str
    estimate: float = NAN  # For MCMC, the mean.
    sd: float = NAN
    lower: float = NAN  # The 90% interval, for MCMC.
    upper: float = NAN
    r_hat: float = NAN
    ess_bulk: float = NAN
    ess_tail: float = NAN
    log_likelihood: float = NAN  # At the estimate.
    aic: float = NAN  # AIC and BIC are defined only for the MLE.
    bic: float = NAN
    n: int = 0
    true_value: float = NAN
    model: str = ""
    priors: str = ""
    note: str = ""


@dataclass(frozen=True)
class ParameterPlotData:
    """One parameter's prior density at `x`, with its posterior histogram and thinned traces."""

    x: list[float]
    prior: list[float]
    edges: list[float] = field(default_factory=list)
    posterior: list[float] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    traces: list[list[float]] = field(default_factory=list)
    burn_in: int = 0


@dataclass(frozen=True)
class SubjectPlotData(FitToData):
    """The data for one subject's figure."""

    subject: str
    parameters: dict[str, ParameterPlotData]


@dataclass(frozen=True)
class SubjectFit:
    """The results of all methods for one subject, or for a group's population."""

    estimates: list[Estimate]
    notes: list[str]
    is_reliable: bool = True  # False if the fit failed or its chains did not converge.
    is_guessing: bool = False
    point: Floats | None = None  # The estimate from which per-trial values are computed.
    draws: Draws | None = None  # Thinned.
    plot_data: SubjectPlotData | None = None


@dataclass(frozen=True)
class RankingRow:
    """One row of the comparison of models."""

    model: str
    elpd: float
    se: float
    elpd_diff: float  # Relative to the best model, so at most 0.
    dse: float
    p_loo: float
    pareto_k: float  # The maximum over observations.
    high_k: int  # The number of observations with k above ArviZ's limit for the draw count.
    n: int
    converged: bool


@dataclass(frozen=True)
class PredictiveCurve:
    """Proportions of choices. `lower` and `upper` bound the central 90% of the replications."""

    observed: list[float]
    predicted: list[float]
    lower: list[float]
    upper: list[float]


@dataclass(frozen=True)
class PredictiveRate:
    """A win-stay or lose-shift rate, for each subject and for all subjects together."""

    by_subject: PredictiveCurve
    pooled: PredictiveCurve  # Each list has length 1.


@dataclass(frozen=True)
class PredictiveCheck:
    """Observed and replicated choice statistics from a posterior predictive check."""

    trials: list[float] = field(default_factory=list)  # The bin centres of `curves`.
    block_starts: list[int] = field(default_factory=list)  # Shared by a majority of subjects.
    curves: dict[str, PredictiveCurve] = field(default_factory=dict)
    rates: dict[str, PredictiveRate] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)  # The keys of the failed rates and curves.


@dataclass(frozen=True)
class Recovery:
    """The agreement between one parameter's true values and its estimates, across subjects."""

    method: str
    parameter: str
    subjects: int
    correlation: float
    coverage: float  # The fraction of 90% intervals that contain the true value.


@dataclass(frozen=True)
class GroupPlotData:
    """The data for a group's figure, keyed by population parameter."""

    posterior: dict[str, list[float]] = field(default_factory=dict)  # Thinned draws.
    prior: dict[str, list[float]] = field(default_factory=dict)  # The density between `edges`.
    edges: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class RivalDetails:
    """What a report shows of a rival model besides its estimates."""

    model: str
    is_group: bool
    remarks: dict[str, list[str]]  # By subject.
    predictive: PredictiveCheck
    population: GroupPlotData
    portraits: list[SubjectPlotData]  # Only of a rival that ranks first.
