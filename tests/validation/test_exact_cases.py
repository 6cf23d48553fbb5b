"""Full verdicts on the test posteriors. A correct run fails with a chance of about 2e-5."""

import numpy as np
import pytest

import mcparity
from mcparity.inputs.cases import resolve_single_case
from mcparity.models.exact.catalog import POSTERIORS


def validate_generator(spec, draw, **options):
    def independent(target, start, steps, rng):
        return draw(rng, steps)

    return mcparity.validate(spec, independent, **options).runs[0]


@pytest.mark.parametrize("name", POSTERIORS)
@pytest.mark.slow
def test_exact_draws_pass(name):
    run = validate_generator(name, resolve_single_case(name, None).model.generate_exact_draws)
    assert run.verdict == "pass", run.reason


def draw_truncated_funnel(rng, count):
    v = rng.normal(0, 3, 2 * count + 100)
    v = v[v > -3 * 2.326][:count, None]
    return np.hstack([v, np.exp(v / 2) * rng.standard_normal((count, 9))])


def draw_misweighted_mixture(rng, count):
    return rng.standard_normal((count, 5)) + 6 * (rng.random((count, 1)) < 0.35)


def create_scaled_generator(spec, factor):
    return lambda rng, count: (
        factor * resolve_single_case(spec, None).model.generate_exact_draws(rng, count)
    )


@pytest.mark.parametrize(
    ("spec", "draw", "tolerance"),
    [
        ("funnel", draw_truncated_funnel, 0.05),
        ("mixture", draw_misweighted_mixture, 0.05),
        ("scaled", create_scaled_generator("scaled", 1.005), 0.05),
        ("gaussian", create_scaled_generator("gaussian", 1.004**0.5), 0.01),
    ],
    ids=["funnel", "mixture", "scaled", "gaussian"],
)
@pytest.mark.slow
def test_slightly_flawed_draws_fail(spec, draw, tolerance):
    assert validate_generator(spec, draw, tolerance=tolerance).verdict == "fail"
