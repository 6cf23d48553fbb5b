"""The hand-written gradient of the normal model's log density."""

from mcparity.core.arrays import Matrix, Vector
from mcparity.core.jit import compile_function
from mcparity.models.normal.density import compute_log_density


@compile_function
def compute_gradient(points: Matrix, data: Vector, out: Vector, gradient: Matrix) -> None:
    compute_log_density(points, data, out)
    mu_mean = data[2]
    mu_sd = data[3]
    n = data[5]
    mean = data[6]
    sd = data[7]
    for j in range(len(out)):
        mu = points[0, j]
        sigma = points[1, j]
        z_score = (mean - mu) / sigma
        gradient[0, j] = n * z_score / sigma - (mu - mu_mean) / mu_sd / mu_sd
        gradient[1, j] = n * ((sd / sigma) ** 2 + z_score**2 - 1.0) / sigma
