"""One compiled density for all test posteriors, so that a user's kernel compiles once for all."""

import numpy as np

from mcparity.core.arrays import Floats, Matrix, Vector
from mcparity.core.jit import compile_function, compile_without_allocation
from mcparity.models.density import TERM_WEIGHTS, Term
from mcparity.models.exact.donut import evaluate_donut
from mcparity.models.exact.eight_schools import evaluate_eight_schools
from mcparity.models.exact.funnel import evaluate_funnel
from mcparity.models.exact.mixtures import evaluate_mixture
from mcparity.models.exact.normals import evaluate_normal
from mcparity.models.exact.posterior import ExactPosterior
from mcparity.models.exact.ridges import evaluate_ridges
from mcparity.models.exact.skewed import evaluate_skewed
from mcparity.models.exact.student import evaluate_student

_KERNELS = (
    evaluate_normal,
    evaluate_ridges,
    evaluate_skewed,
    evaluate_funnel,
    evaluate_student,
    evaluate_mixture,
    evaluate_donut,
    evaluate_eight_schools,
)


def pack_data(term: Term, posterior: ExactPosterior) -> Floats:
    """Return the weights of `term`, the index of the posterior's kernel, and its constants."""
    header = [*TERM_WEIGHTS[term], _KERNELS.index(posterior.kernel)]
    return np.append(header, posterior.constants)


@compile_without_allocation
def compute_gradient(x: Matrix, data: Vector, out: Vector, gradient: Matrix) -> None:
    kernel_index = data[2]
    constants = data[3:]
    if kernel_index == 7:
        evaluate_eight_schools(x, data, out, gradient)
    elif not data[1]:
        out[:] = 0.0
    elif kernel_index == 0:
        evaluate_normal(x, constants, out, gradient)
    elif kernel_index == 1:
        evaluate_ridges(x, constants, out, gradient)
    elif kernel_index == 2:
        evaluate_skewed(x, constants, out, gradient)
    elif kernel_index == 3:
        evaluate_funnel(x, constants, out, gradient)
    elif kernel_index == 4:
        evaluate_student(x, constants, out, gradient)
    elif kernel_index == 5:
        evaluate_mixture(x, constants, out, gradient)
    else:
        evaluate_donut(x, constants, out, gradient)
    for j in range(len(out)):
        out[j] = out[j] if out[j] < np.inf else -np.inf


@compile_function
def compute_log_density(x: Matrix, data: Vector, out: Vector) -> None:
    compute_gradient(x, data, out, np.empty_like(x))
