"""The test posteriors by name, with the sampler faults that each one detects."""

from collections.abc import Callable

from mcparity.core.options import Options, validate_options
from mcparity.models.exact import (
    donut,
    eight_schools,
    funnel,
    mixtures,
    normals,
    ridges,
    skewed,
    student,
)
from mcparity.models.exact.model import ExactModel
from mcparity.models.exact.posterior import ExactPosterior

POSTERIORS: dict[str, tuple[Callable[..., ExactPosterior], str]] = {
    "gaussian": (normals.create_gaussian, "NUTS's checks of subtrees; dense metrics"),
    "scaled": (normals.create_scaled, "Small errors in the variance; diagonal adaptation"),
    "ill-conditioned": (normals.create_ill_conditioned, "Dense or low-rank adaptation"),
    "skewed": (skewed.create_skewed, "Jacobians; code that was written for two dimensions"),
    "banana": (ridges.create_banana, "Curvature that varies; the error of an integrator"),
    "rosenbrock": (ridges.create_rosenbrock, "Thin, curved ridges"),
    "funnel": (funnel.create_funnel, "A missed neck"),
    "student": (student.create_student, "Heavy tails; dependence without correlation"),
    "mixture": (mixtures.create_mixture, "A missed mode; wrong weights"),
    "bimodal": (mixtures.create_bimodal, "Modes of unequal volume"),
    "donut": (donut.create_donut, "Global covariances; stretch moves"),
    "eight-schools": (eight_schools.create_eight_schools, "The funnel of a hierarchical model"),
}
# The cases on which `validate` tests a sampler's kernel by default. They do not require mixing.
KERNEL_CASES = ("skewed", "gaussian", "scaled")


def create_exact_model(name: str, options: Options) -> ExactModel:
    """Return the test posterior `name` as a Model, after validating `options`."""
    factory, _ = POSTERIORS[name]
    return ExactModel(factory, validate_options(factory, options, name))
