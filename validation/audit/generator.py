"""A `numpy.random.Generator` whose every variate is a monotone function of a scripted latent."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn, Self

import numpy as np
from scipy import special

from mcparity.core.arrays import Floats
from mcparity.validation.audit.errors import TOO_MANY_CALLS, CallAborted
from mcparity.validation.audit.script import Script, Site

MAX_UNIFORM = 1 - 2**-53  # As in NumPy, a uniform is never 1.
MAX_LISTED_OUTCOMES = 4096  # A discrete variate with more outcomes is scanned on a grid.
_SQRT_HALF = math.sqrt(0.5)
_UNUSED_BIT_GENERATOR = np.random.PCG64(0)


@dataclass(frozen=True)
class SourceLine:
    path: str
    number: int

    @classmethod
    def from_frame(cls, frame: FrameType) -> "SourceLine":
        path = frame.f_code.co_filename
        if path == "<dynamic-code>":  # The function was pickled for a worker process.
            path = str(frame.f_globals.get("__file__", path))
        return cls(path, frame.f_lineno)

    def __str__(self) -> str:
        return f"{Path(self.path).name}:{self.number}"


@dataclass
class SiteInfo:
    """What one call site draws."""

    line: SourceLine
    is_normal: bool = False
    is_discrete: bool = False
    is_resampling: bool = False  # Whether it draws several items by weight.
    edges: Floats = field(default_factory=lambda: np.empty(0))  # The CDF of listed outcomes.


def compute_uniform(latent: Any) -> Any:
    if isinstance(latent, float):
        return min(0.5 * math.erfc(-latent * _SQRT_HALF), MAX_UNIFORM)
    return np.minimum(special.ndtr(latent), MAX_UNIFORM)


def _compute_exponential(latent: Any) -> Any:
    return -special.log_ndtr(-latent)


def _compute_gamma(latent: Any, shape: Any) -> Any:
    lower = special.gammaincinv(shape, special.ndtr(latent))
    return np.where(latent < 0, lower, special.gammainccinv(shape, special.ndtr(-latent)))[()]


def _mirror_quantile(latent: Any, lower_quantile: Callable[[Any], Any]) -> Any:
    """Evaluate a symmetric distribution in its lower half, where probabilities are precise."""
    return -np.sign(latent) * lower_quantile(special.ndtr(-np.abs(latent)))


class ScriptedGenerator(np.random.Generator):
    """Serves one call of a sampler from `script`.

    It is a subclass so that SciPy and `default_rng` accept it. The methods that it does not
    script abort the call.

    Attributes
    ----------
    counts
        How many latent variables each site has read, in order of first use.
    """

    def __new__(cls, *_: Any) -> "ScriptedGenerator":
        return super().__new__(cls)

    def __init__(
        self, script: Script, sites: dict[Site, SiteInfo], step_count: int, max_calls: int
    ) -> None:
        super().__init__(_UNUSED_BIT_GENERATOR)
        self.counts: dict[Site, int] = {}
        self._script = script
        self._sites = sites
        self._step_count = step_count
        self._remaining_calls = max_calls

    def _draw(self, size: Any, *parameters: Any, **info: Any) -> Any:
        """Return latent variables of shape `size`, or of the shape of `parameters` without one."""
        frame = sys._getframe(2)
        site = (id(frame.f_code), frame.f_lasti, frame.f_back.f_lasti if frame.f_back else 0)
        if site not in self._sites:
            self._sites[site] = SiteInfo(SourceLine.from_frame(frame), **info)
        self._remaining_calls -= 1
        if self._remaining_calls < 0:
            raise CallAborted(TOO_MANY_CALLS)
        if size is None and parameters:
            size = np.broadcast(*parameters).shape or None
        position = self.counts.get(site, 0)
        if size is None:
            self.counts[site] = position + 1
            return self._script.read_values(site, position, 1)[0]
        if isinstance(size, int):
            self.counts[site] = position + size
            return np.array(self._script.read_values(site, position, size))
        shape = tuple(np.atleast_1d(size).tolist())
        self.counts[site] = position + math.prod(shape)
        values = np.array(self._script.read_values(site, position, math.prod(shape)))
        if self._step_count not in shape[1:] or shape[0] == self._step_count:
            return values.reshape(shape)
        axis = shape.index(self._step_count)  # Noise drawn in advance is read step by step.
        return np.moveaxis(values.reshape(-1, *shape[:axis], *shape[axis + 1 :]), 0, axis)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        return _store(self._draw(_get_size(size, out), is_normal=True), dtype, out)

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        return _store(compute_uniform(self._draw(_get_size(size, out))), dtype, out)

    def standard_exponential(
        self, size: Any = None, dtype: Any = np.float64, method: str = "zig", out: Any = None
    ) -> Any:
        return _store(_compute_exponential(self._draw(_get_size(size, out))), dtype, out)

    def standard_gamma(
        self, shape: Any, size: Any = None, dtype: Any = np.float64, out: Any = None
    ) -> Any:
        return _store(_compute_gamma(self._draw(_get_size(size, out), shape), shape), dtype, out)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return np.add(loc, np.multiply(scale, self._draw(size, loc, scale, is_normal=True)))

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        latent = self._draw(size, mean, sigma, is_normal=True)
        return np.exp(np.add(mean, np.multiply(sigma, latent)))

    def multivariate_normal(self, mean: Any, cov: Any, size: Any = None, *_: Any, **__: Any) -> Any:
        """Use the symmetric square root, which is smooth in `cov` and allows it to be singular."""
        batch_shape = () if size is None else tuple(np.atleast_1d(size))
        latent = self._draw((*batch_shape, len(mean)), is_normal=True)
        variances, axes = np.linalg.eigh(cov)
        return np.add(mean, latent @ (axes * np.sqrt(np.maximum(variances, 0))) @ axes.T)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        uniform = compute_uniform(self._draw(size, low, high))
        return np.add(low, np.subtract(high, low) * uniform)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return np.multiply(scale, _compute_exponential(self._draw(size, scale)))

    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Any:
        return np.multiply(scale, np.sqrt(2 * _compute_exponential(self._draw(size, scale))))

    def weibull(self, a: Any, size: Any = None) -> Any:
        return _compute_exponential(self._draw(size, a)) ** np.divide(1, a)

    def pareto(self, a: Any, size: Any = None) -> Any:
        return np.expm1(np.divide(_compute_exponential(self._draw(size, a)), a))

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        exponential = _compute_exponential(-self._draw(size, loc, scale))
        return np.subtract(loc, np.multiply(scale, np.log(exponential)))

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return np.multiply(scale, _compute_gamma(self._draw(size, shape, scale), shape))

    def chisquare(self, df: Any, size: Any = None) -> Any:
        return 2 * _compute_gamma(self._draw(size, df), np.divide(df, 2))

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return special.betaincinv(a, b, compute_uniform(self._draw(size, a, b)))

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        batch_shape = () if size is None else tuple(np.atleast_1d(size))
        gammas = _compute_gamma(self._draw((*batch_shape, len(alpha))), alpha)
        return gammas / gammas.sum(axis=-1, keepdims=True)

    def standard_t(self, df: Any, size: Any = None) -> Any:
        return _mirror_quantile(self._draw(size, df), lambda p: special.stdtrit(df, p))

    def standard_cauchy(self, size: Any = None) -> Any:
        return _mirror_quantile(self._draw(size), lambda p: -1 / np.tan(np.pi * p))

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        standard = _mirror_quantile(self._draw(size, loc, scale), lambda p: np.log(2 * p))
        return np.add(loc, np.multiply(scale, standard))

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        standard = _mirror_quantile(self._draw(size, loc, scale), special.logit)
        return np.add(loc, np.multiply(scale, standard))

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        uniform = compute_uniform(self._draw(size, left, mode, right))
        width = np.subtract(right, left)
        below = np.add(left, np.sqrt(uniform * width * np.subtract(mode, left)))
        above = np.subtract(right, np.sqrt((1 - uniform) * width * np.subtract(right, mode)))
        return np.where(below < mode, below, above)[()]

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        if high is None:
            high = low
            low = 0
        latent = self._draw(size, low, high, **_DISCRETE)
        count = np.subtract(high, low, dtype=np.float64) + endpoint
        return np.add(low, np.floor(count * compute_uniform(latent))).astype(dtype)

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        population = np.arange(a) if np.ndim(a) == 0 else np.asarray(a)
        weights = np.ones(population.shape[axis]) if p is None else np.asarray(p, np.float64)
        edges = np.cumsum(weights) / weights.sum()
        info = {"is_resampling": p is not None and size is not None, **_DISCRETE}
        if replace or size is None:
            latent = self._draw(size, edges=edges[:MAX_LISTED_OUTCOMES], **info)
            indices = np.searchsorted(edges[:-1], compute_uniform(latent), side="right")
        else:  # Exponential keys give successive sampling without replacement.
            keys = _compute_exponential(self._draw(len(weights), **info)) / weights
            indices = np.argsort(keys)[: np.prod(size)].reshape(size)
        return np.take(population, indices, axis)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        population = np.arange(x) if np.ndim(x) == 0 else np.asarray(x)
        order = np.argsort(self._draw(population.shape[axis], **_DISCRETE))
        return np.take(population, order, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        order = np.argsort(self._draw(np.shape(x)[axis], **_DISCRETE))
        if isinstance(x, np.ndarray):
            x[...] = np.take(x, order, axis)
        else:
            x[:] = [x[index] for index in order]

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        uniform = compute_uniform(self._draw(size, n, p, **_DISCRETE))
        successes = np.arange(np.max(n)).reshape(-1, *[1] * np.ndim(uniform))
        return (special.bdtr(np.minimum(successes, n), n, p) <= uniform).sum(axis=0)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        uniform = compute_uniform(self._draw(size, lam, **_DISCRETE))
        max_count = np.max(lam) + 10 * np.sqrt(np.max(lam)) + 20  # The CDF is 1 to rounding here.
        counts = np.arange(max_count).reshape(-1, *[1] * np.ndim(uniform))
        return (special.pdtr(counts, lam) <= uniform).sum(axis=0)

    def geometric(self, p: Any, size: Any = None) -> Any:
        exponential = _compute_exponential(self._draw(size, p, **_DISCRETE))
        return 1 + np.floor(exponential / -np.log1p(np.negative(p))).astype(np.int64)

    def spawn(self, n_children: int) -> list[Self]:
        """Return itself for each child, since all its variates are independent."""
        return [self] * n_children


_DISCRETE = {"is_discrete": True}


def _get_size(size: Any, out: Any) -> Any:
    return size if out is None else out.shape


def _store(values: Any, dtype: Any, out: Any) -> Any:
    if dtype is not np.float64 and np.dtype(dtype) != np.float64:
        raise CallAborted("It draws variates in single precision")
    if out is None:
        return values
    out[...] = values
    return out


def _create_refusal(name: str) -> property:
    usage = f"rng.{name}"
    if name == "bit_generator":  # Numba reads it.
        usage += " or a compiled helper that is no global name"

    def abort_call(_: ScriptedGenerator) -> NoReturn:
        raise CallAborted(f"It uses {usage}, which the audit cannot script")

    return property(abort_call)


for _name in dir(np.random.Generator):
    if not _name.startswith("_") and _name not in vars(ScriptedGenerator):
        setattr(ScriptedGenerator, _name, _create_refusal(_name))
