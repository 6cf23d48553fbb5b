"""The statistics on which draws are compared with the reference.

Each is the mean of one value per draw, so one method gives every standard error. For an sd or a
correlation, those values are its linear approximation around the sample.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.validation import thresholds
from mcparity.validation.records import Difference
from mcparity.validation.statistics.rounding import Rounding

# Times the tolerance: the most that a shift or a scaling of that size changes each statistic.
MARGINS = {
    "mean": 1.0,
    "sd": 1.0,
    "ecdf": thresholds.ECDF_MARGIN,
    "tail": thresholds.ECDF_MARGIN,
    "correlation": 1.0,
    "coskewness": 2.0,
    "three-way moment": 3.0,
    "cokurtosis": 8.0,
}
# A quantile is excluded if rounding spans more than this share of the density's width there.
MAX_ROUNDING_TO_WIDTH = 0.25

LOG_DENSITY = "the log density"
_BLOCK_SIZE = 1024

# A statistic of dependence is the mean of a product, with one factor for each of its quantities.
DEPENDENCE_FACTORS = {
    "correlation": ("standardized", "standardized"),
    "coskewness": ("spread", "clipped"),
    "cokurtosis": ("spread", "spread"),
    "three-way moment": ("clipped", "clipped", "clipped"),
}


@dataclass(frozen=True)
class Statistic:
    kind: str
    names: tuple[str, ...]
    level: float = 0.0
    cutpoint: float = 0.0  # The reference's quantile at `level`.
    width: float = math.inf  # The distance from `cutpoint` over which the density changes markedly.
    expected: float = 0.0
    variance: float = 0.0  # The variance of one independent draw's value.
    error: float = 0.0  # The standard error of `expected`.

    @classmethod
    def from_ecdf(
        cls, name: str, level: float, cutpoint: float, width: float = math.inf
    ) -> "Statistic":
        kind = "ecdf" if min(level, 1 - level) > thresholds.ECDF_LEVELS[0] / 2 else "tail"
        return cls(kind, (name,), level, cutpoint, width)

    @property
    def unit(self) -> float:
        """The margin of this statistic at a tolerance of 1."""
        return MARGINS[self.kind]

    def is_resolvable(self, rounding: Rounding | None = None) -> bool:
        """Return whether `rounding` is fine enough to keep draws on their side of `cutpoint`."""
        if rounding is None:
            rounding = Rounding()
        resolution = rounding.get_resolution(self.cutpoint)
        return bool(resolution <= MAX_ROUNDING_TO_WIDTH * self.width)

    def create_difference(self, value: float, error: float) -> Difference:
        return Difference(self.kind, self.names, self.level, value, error, self.unit, self.error)


@dataclass(frozen=True)
class Scaling:
    """How a quantity becomes a score of mean 0 and sd 1 under the reference.

    A heavy-tailed quantity first goes to its normal scores, whose products have a variance.
    """

    mean: float
    sd: float
    quantiles: tuple[float, ...] = ()
    normal_scores: tuple[float, ...] = ()

    def __call__(self, values: Floats) -> Floats:
        if self.quantiles:
            values = np.interp(values, self.quantiles, self.normal_scores)
        return (values - self.mean) / self.sd


@dataclass(frozen=True)
class Scalings:
    moments: dict[str, Scaling]  # For means and sds, of the quantities where these converge.
    scores: dict[str, Scaling]  # For dependence, of every quantity.


def _compute_factor(kind: str, score: Floats, mean: Floats | float, sd: Floats | float) -> Floats:
    """Return one factor of a dependence product. `mean` and `sd` are the moments of `score`."""
    if kind == "standardized":
        return (score - mean) / np.where(sd, sd, 1.0)
    clipped: Floats = score.clip(-thresholds.CLIP_SDS, thresholds.CLIP_SDS)
    if kind == "clipped":
        return clipped
    return clipped**2 - 1


class StandardizedSample:
    """Draws in the reference's units, ready to give any statistic's values."""

    def __init__(self, draws: Draws, scalings: Scalings) -> None:
        columns = self.get_columns(draws)

        @cache
        def get_scaled_values(name: str, scaling: Scaling) -> Floats:
            return scaling(columns[name])

        @cache
        def get_moments(name: str, scaling: Scaling) -> tuple[float, float]:
            z = get_scaled_values(name, scaling)
            return float(z.mean()), float(z.std())

        self.columns = columns
        self._scalings = scalings
        self._get_scaled_values = get_scaled_values
        self._get_moments = get_moments

    @staticmethod
    def get_columns(draws: Draws) -> dict[str, Floats]:
        """Return the columns of `draws`, with the log density as one more quantity."""
        columns = dict(draws.columns)
        if draws.log_density is not None:
            columns[LOG_DENSITY] = draws.log_density
        return columns

    def get_scores(self, name: str) -> Floats:
        return self._get_scaled_values(name, self._scalings.scores[name])

    def compute_factor(self, name: str, kind: str) -> Floats:
        scores = self.get_scores(name)
        mean, sd = self._get_moments(name, self._scalings.scores[name])
        return _compute_factor(kind, scores, mean, sd)

    def iterate_factor_blocks(self, names: Sequence[str]) -> Iterator[dict[str, Floats]]:
        """Yield each kind of factor as `[names, draws]`, in blocks that fit the CPU cache."""
        if not names:
            return
        scores = [self.get_scores(name).ravel() for name in names]
        moments = np.array([self._get_moments(name, self._scalings.scores[name]) for name in names])
        for start in range(0, len(scores[0]), _BLOCK_SIZE):
            block = np.array([score[start : start + _BLOCK_SIZE] for score in scores])
            yield {
                kind: _compute_factor(kind, block, *moments.T[:, :, None])
                for kind in ("standardized", "clipped", "spread")
            }

    def compute_values(self, statistic: Statistic) -> Floats:
        """Return the values `[chains, draws]` whose mean is `statistic`."""
        name = statistic.names[0]
        match statistic.kind:
            case "mean":
                return self._get_scaled_values(name, self._scalings.moments[name])
            case "sd":
                scaling = self._scalings.moments[name]
                mean, sd = self._get_moments(name, scaling)
                z = _compute_factor(
                    "standardized", self._get_scaled_values(name, scaling), mean, sd
                )
                return 0.5 * sd * (z**2 + 1)
            case "ecdf" | "tail":
                return (self.columns[name] <= statistic.cutpoint).astype(np.float64)
        first, *others = map(
            self.compute_factor, statistic.names, DEPENDENCE_FACTORS[statistic.kind]
        )
        product: Floats = math.prod(others, start=first)
        if statistic.kind == "correlation":
            return product - 0.5 * float(product.mean()) * (first**2 + others[0] ** 2 - 2)
        return product
