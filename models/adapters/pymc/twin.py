"""A Twin: a user's PyMC model, together with its density written by hand."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from mcparity.core.arrays import BatchedGradient, BatchedLogDensity
from mcparity.core.errors import InputError
from mcparity.core.options import get_parameters
from mcparity.models.adapters import pointwise
from mcparity.models.density import TERM_WEIGHTS, Term

type UserFunction = Callable[..., Any]


@dataclass(frozen=True)
class Twin:
    """A PyMC model together with a hand-written implementation of the same posterior.

    Pass `log_density`, or pass `log_prior` and `log_likelihood` so that an error can be attributed
    to one term. Each function takes a point `x` in the order of `target.names`, and returns a float
    up to a constant, or -inf outside the support. It may be compiled with Numba. For calibration, a
    function takes a second argument: a dict of the observed data by variable name.

    Parameters
    ----------
    pymc_model : pm.Model or callable
        The PyMC model, or a function that returns one.
    log_density : callable, optional
        The log posterior density.
    log_prior, log_likelihood : callable, optional
        The two terms of the log posterior density.
    gradient : callable, optional
        The gradient of the whole log density. Defaults to PyMC's gradient.

    Raises
    ------
    InputError
        Unless either `log_density` alone, or both `log_prior` and `log_likelihood`, are callable.
    """

    pymc_model: Any
    _: KW_ONLY
    log_density: UserFunction | None = None
    log_prior: UserFunction | None = None
    log_likelihood: UserFunction | None = None
    gradient: UserFunction | None = None

    def __post_init__(self) -> None:
        callable_flags = tuple(
            map(callable, (self.log_density, self.log_prior, self.log_likelihood))
        )
        if callable_flags not in ((True, False, False), (False, True, True)):
            raise InputError("Give a Twin log_density, or both log_prior and log_likelihood.")

    @property
    def terms(self) -> tuple[Term, ...]:
        if self.log_density:
            return ("posterior",)
        return tuple(TERM_WEIGHTS)

    @property
    def takes_data(self) -> bool:
        return _has_data_parameter(self.log_density or self.log_likelihood)

    def vectorise_functions(
        self, observed: Mapping[str, Any]
    ) -> tuple[BatchedLogDensity, BatchedGradient | None]:
        """Return the batched density and gradient. The gradient is None if the twin has none."""
        prior = self.log_prior
        likelihood = self.log_density or self.log_likelihood
        gradient = self.gradient
        assert likelihood
        can_compile = all(
            hasattr(function, "py_func") and not _has_data_parameter(function)
            for function in (prior, likelihood, gradient)
            if function
        )
        if not can_compile:
            if prior:
                prior = _bind_data(prior, observed)
            likelihood = _bind_data(likelihood, observed)
            if gradient:
                gradient = _bind_data(gradient, observed)
        density = pointwise.vectorise_density(prior, likelihood)
        if not gradient:
            return density, None
        return density, pointwise.vectorise_gradient(density, gradient)


def _bind_data(function: UserFunction, observed: Mapping[str, Any]) -> UserFunction:
    if _has_data_parameter(function):
        return lambda x: function(x, observed)
    return lambda x: function(x)


def _has_data_parameter(function: Any) -> bool:
    parameters = get_parameters(function).values()
    required_count = sum(
        parameter.default is parameter.empty and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        for parameter in parameters
    )
    return required_count == 2
