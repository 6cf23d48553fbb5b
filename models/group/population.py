"""The population that subjects are drawn from, and the priors on it.

A subject's parameter is a link of the latent value mu + sigma z, where z is a standard normal. A
point holds every mu, then every sigma, and then the z of every subject for each parameter in turn.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.special import ndtr, ndtri

from mcparity.core.arrays import Floats

GROUP_LABEL = "group"  # The subject label of group-level rows.


class Link(IntEnum):
    IDENTITY, LOG, PROBIT = range(3)


_INVERSE_LINKS: dict[Link, Callable[[Floats], Floats]] = {Link.LOG: np.exp, Link.PROBIT: ndtr}
_LINKS: dict[Link, Callable[[Floats], Floats]] = {Link.LOG: np.log, Link.PROBIT: ndtri}


@dataclass(frozen=True)
class VaryingParameter:
    """A parameter that varies among subjects, as scale x the inverse link."""

    name: str
    link: Link
    mu_mean: float
    mu_sd: float
    sigma_sd: float  # Scale of the half-normal prior.
    scale: float = 1.0

    def to_natural(self, latent: Floats) -> Floats:
        return self.scale * _INVERSE_LINKS.get(self.link, np.asarray)(latent)

    def to_latent(self, natural: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return _LINKS.get(self.link, np.asarray)(natural / self.scale)

    def format_prior(self) -> str:
        formula = {Link.LOG: "exp", Link.PROBIT: "Phi"}.get(self.link, "") + "(mu + sigma z)"
        if self.scale != 1:
            formula = f"{self.scale:.4g} {formula}"
        return (
            f"{self.name} = {formula}, mu ~ Normal({self.mu_mean:.3g}, sd {self.mu_sd:.4g}), "
            f"sigma ~ HalfNormal(sd {self.sigma_sd:.4g})"
        )


@dataclass(frozen=True)
class Population:
    parameters: tuple[VaryingParameter, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    def prefix_names(self, *prefixes: str) -> tuple[str, ...]:
        return tuple(f"{prefix}_{name}" for prefix in prefixes for name in self.names)

    @property
    def priors(self) -> Floats:
        """The mean and sd of each mu and the scale of each sigma, `[3, parameters]`."""
        return np.array(
            [
                (parameter.mu_mean, parameter.mu_sd, parameter.sigma_sd)
                for parameter in self.parameters
            ]
        ).T

    def split_points(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Return mu and sigma as `[parameters, 1, ...]`, and z as `[parameters, subjects, ...]`."""
        count = len(self.parameters)
        z = points[2 * count :].reshape(count, -1, *points.shape[1:])
        return points[:count, None], points[count : 2 * count, None], z

    def join_points(self, mu: Floats, sigma: Floats, z: Floats) -> Floats:
        return np.concatenate([part.reshape(-1, *z.shape[2:]) for part in (mu, sigma, z)])

    def to_natural(self, latent: Floats) -> Floats:
        """Apply each parameter's inverse link and scale to its row of `latent[parameters, ...]`."""
        return np.array(
            [
                parameter.to_natural(row)
                for parameter, row in zip(self.parameters, latent, strict=True)
            ]
        )

    def compute_subject_values(self, points: Floats) -> Floats:
        """Return the subjects' parameter values, `[parameters, subjects, ...]`."""
        mu, sigma, z = self.split_points(points)
        return self.to_natural(mu + sigma * z)

    def draw_points(self, subject_count: int, rng: np.random.Generator, count: int = 1) -> Floats:
        """Draw points `[dim, count]` from the prior."""
        mean, sd, scale = self.priors[:, :, None]
        mu = rng.normal(mean, sd, (len(sd), count))
        sigma = rng.normal(0.0, scale, (len(scale), count))
        return self.join_points(
            mu, np.abs(sigma), rng.standard_normal((len(mu), subject_count, count))
        )
