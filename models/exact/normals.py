"""Normal posteriors with mean 0: `gaussian`, `scaled` and `ill-conditioned`."""

import numpy as np

from mcparity.core.arrays import Floats, Matrix, Vector
from mcparity.core.jit import inline_kernel_setup, inline_kernel_step
from mcparity.core.names import format_element_names
from mcparity.models.exact.posterior import ExactPosterior, require_dim
from mcparity.models.modes import Mode


@inline_kernel_setup
def _multiply_matrix(flat_matrix: Vector, x: Matrix, out: Matrix) -> None:
    np.dot(flat_matrix.reshape(len(x), len(x)), x, out)


@inline_kernel_step
def evaluate_normal(x: Matrix, precision: Vector, out: Vector, gradient: Matrix) -> None:
    """`precision` is the flattened precision matrix, or only its diagonal."""
    dim, point_count = x.shape
    is_diagonal = len(precision) == dim
    if not is_diagonal:
        _multiply_matrix(precision, x, gradient)
    for j in range(point_count):
        out[j] = 0.0
    for i in range(dim):
        for j in range(point_count):
            precision_x = precision[i] * x[i, j] if is_diagonal else gradient[i, j]
            out[j] -= 0.5 * precision_x * x[i, j]
            gradient[i, j] = -precision_x


def create_gaussian(dim: int = 10) -> ExactPosterior:
    require_dim(dim)
    covariance = 0.8 ** np.abs(np.subtract.outer(np.arange(dim), np.arange(dim)))
    return _create_correlated_normal("Normal, with Cov(x[i], x[j]) = 0.8^|i - j|", covariance)


def create_ill_conditioned(dim: int = 100) -> ExactPosterior:
    require_dim(dim, 2)
    rotation = np.linalg.qr(np.random.default_rng(1).standard_normal((dim, dim)))[0]
    covariance = rotation * np.geomspace(1e5**-0.5, 1e5**0.5, dim) @ rotation.T
    return _create_correlated_normal(
        "A rotated normal, with a condition number of 100,000", covariance
    )


def create_scaled(dim: int = 100) -> ExactPosterior:
    require_dim(dim, 2)
    sds = np.geomspace(1000**-0.25, 1000**0.25, dim)
    return ExactPosterior(
        "Independent normals, with variances from 0.032 to 32",
        format_element_names("x", (dim,)),
        evaluate_normal,
        sds**-2,
        generate_draws=lambda rng, count: sds * rng.standard_normal((count, dim)),
        add_pymc_variables=lambda pm: pm.Normal("x", 0.0, sds),
        modes=[Mode(np.zeros(dim), np.diag(sds), 0.0)],
    )


def _create_correlated_normal(description: str, covariance: Floats) -> ExactPosterior:
    dim = len(covariance)
    factor = np.linalg.cholesky(covariance)
    return ExactPosterior(
        description,
        format_element_names("x", (dim,)),
        evaluate_normal,
        np.linalg.inv(covariance).ravel(),
        generate_draws=lambda rng, count: rng.standard_normal((count, dim)) @ factor.T,
        add_pymc_variables=lambda pm: pm.MvNormal("x", np.zeros(dim), covariance),
        modes=[Mode(np.zeros(dim), factor, 0.0)],
    )
