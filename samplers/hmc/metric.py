"""HMC's diagonal, low-rank or dense metric, and its estimation from draws and gradients."""

from typing import NamedTuple

import numpy as np

from mcparity.core.arrays import Floats, Matrix, Vector
from mcparity.core.jit import inline_kernel_setup, inline_kernel_step
from mcparity.samplers.hmc.cost import CostModel

MIN_VARIANCE_RATIO = 1.5  # A direction whose variance is within this factor of 1 is not corrected.
_RIDGE = 1e-9  # Keeps a covariance invertible.


class LinearOperator(NamedTuple):
    """The matrix diag(diagonal) + left @ right. A square `left` is the whole matrix."""

    diagonal: Vector
    left: Matrix  # `[dim, rank]`
    right: Matrix  # `[rank, dim]`


class Metric(NamedTuple):
    inverse_mass: LinearOperator  # Approximates the posterior covariance.
    momentum_factor: LinearOperator  # F such that F F' is the mass matrix.

    @property
    def rank(self) -> int:
        return int(self.inverse_mass.left.shape[1])

    @property
    def kind(self) -> str:
        dim, rank = self.inverse_mass.left.shape
        if not rank:
            return "diagonal"
        if rank == dim:
            return "dense"
        return "low-rank"


@inline_kernel_setup
def _multiply_matrices(left: Matrix, right: Matrix, out: Matrix) -> None:
    np.dot(left, right, out)


@inline_kernel_step
def apply_operator(matrix: LinearOperator, x: Matrix, out: Matrix, scratch: Matrix) -> None:
    """Write `matrix @ x` to `out`. `scratch` holds the intermediate of a low-rank product."""
    dim, rank = matrix.left.shape
    if rank == dim:
        _multiply_matrices(matrix.left, x, out)
        return
    if rank:
        _multiply_matrices(matrix.right, x, scratch[:rank])
        _multiply_matrices(matrix.left, scratch[:rank], out)
    for i in range(dim):
        for j in range(x.shape[1]):
            out[i, j] = matrix.diagonal[i] * x[i, j] + (out[i, j] if rank else 0.0)


def create_metric(
    sds: Floats, variances: Floats | None = None, directions: Floats | None = None
) -> Metric:
    """Return the metric for a covariance, given in units of the standard deviations `sds`.

    It has `variances[rank]` along `directions[dim, rank]`, and variance 1 in all other directions.
    """
    if variances is None or directions is None:
        variances = np.empty(0)
        directions = np.empty((len(sds), 0))

    def create_operator(row_scale: Floats, power: float, column_scale: Floats) -> LinearOperator:
        diagonal = row_scale * column_scale
        left = row_scale[:, None] * directions * (variances**power - 1)
        right = directions.T * column_scale
        if 4 * len(variances) > len(sds):  # At this rank, one dense product is faster than two.
            left = np.diag(diagonal) + left @ right
        return LinearOperator(diagonal, np.ascontiguousarray(left), np.ascontiguousarray(right))

    inverse_mass = create_operator(sds, 1.0, sds)
    momentum_factor = create_operator(1 / sds, -0.5, np.ones(len(sds)))
    return Metric(inverse_mass, momentum_factor)


def learn_metric(u: Floats, gradient: Floats, kind: str, costs: CostModel) -> Metric:
    """Estimate a metric from points and their gradients, as nutpie does (Seyboldt and others).

    The estimate is the geometric mean of the points' covariance and the inverse of the gradients'.
    On a normal posterior it is exact, even for points from chains that have not converged.

    Parameters
    ----------
    u, gradient
        The points and their gradients, each `[dim, k]`.
    kind
        "diagonal", "low-rank", "dense", or "auto" to choose by `costs`.
    costs
        The cost model of a transition.
    """
    u = u - u.mean(axis=1, keepdims=True)
    gradient = gradient - gradient.mean(axis=1, keepdims=True)
    point_sds = u.std(axis=1)
    gradient_sds = gradient.std(axis=1)
    is_curved = gradient_sds * point_sds > 1e-3  # A constant gradient gives no scale.
    sds = np.where(is_curved, np.sqrt(point_sds / np.maximum(gradient_sds, 1e-300)), point_sds)
    if kind == "diagonal":
        return create_metric(sds)
    u = u / sds[:, None]
    gradient = gradient * sds[:, None]
    ridge = _RIDGE * u.shape[1] * np.eye(len(u))
    flat_correction = np.diag(np.where(is_curved, 0.0, u.shape[1]))
    factor = np.linalg.cholesky(u @ u.T + ridge)
    gradient_scatter = gradient @ gradient.T + flat_correction + ridge
    eigenvalues, eigenvectors = np.linalg.eigh(factor.T @ gradient_scatter @ factor)
    root = factor @ eigenvectors * np.maximum(eigenvalues, 1e-30 * eigenvalues[-1]) ** -0.25
    variances, directions = np.linalg.eigh(root @ root.T)
    variances = np.maximum(variances, 1e-14 * variances[-1])
    log_deviations = np.abs(np.log(variances))
    rank = int(np.sum(log_deviations > np.log(MIN_VARIANCE_RATIO)))
    if kind == "dense" or (kind == "auto" and 4 * rank > len(u)):
        rank = len(u)
    else:
        rank = min(rank, len(u) // 4)
    if kind == "auto" and not costs.is_metric_cheaper(rank, float(variances[-1] / variances[0])):
        return create_metric(sds)
    indices = np.argsort(-log_deviations)[:rank]
    return create_metric(sds, variances[indices], directions[:, indices])
