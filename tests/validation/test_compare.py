"""Dependence statistics. Correct draws fail with probability 2e-5, for any statistic count."""

from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pytest

from benchmarks.zoo import trials
from mcparity.core.draws import Draws
from mcparity.validation.compare import compare_draws
from mcparity.validation.reference.reference import ReferenceAccuracy, create_reference
from mcparity.validation.statistics.convergence import compute_mean_ess
from mcparity.validation.statistics.repeats import group_duplicate_rows
from mcparity.validation.statistics.sample import DEPENDENCE_FACTORS, StandardizedSample


def create_draws(points):
    return Draws.from_points((f"x{i}" for i in range(len(points))), np.array(points))


def create_exact_reference(points):
    return create_reference(create_draws(points), accuracy=ReferenceAccuracy(0.0))


@pytest.mark.slow
def test_comparing_draws_needs_neither_a_model_nor_pymc(python):
    code = """
import sys, numpy as np
from mcparity.core.draws import Draws
from mcparity.validation.compare import compare_draws
from mcparity.validation.reference.reference import create_reference
rng = np.random.default_rng(0)
def draw(shift): return Draws(("a", "b"), rng.gamma(3, size=(4, 50_000, 2)) + shift)
reference = create_reference(draw(0))
print(*(compare_draws(draw(s), reference).is_passing(0.05) for s in (0, 0.1)))
print("pymc" in sys.modules)
"""
    assert python("-c", code).split() == ["True", "False", "False"]


def test_weights_are_applied_on_both_sides():
    rng = np.random.default_rng(0)
    plain, wide = (create_draws(sd * rng.normal(size=(1, 4, 60_000))) for sd in (1, 1.5))
    weighted = replace(wide, log_weights=-0.5 * wide.points[0] ** 2 * (1 - 1 / 1.5**2))
    for other, is_passing in ((weighted, True), (wide, False)):
        assert compare_draws(other, create_reference(plain)).is_passing(0.05) == is_passing
        assert compare_draws(plain, create_reference(other)).is_passing(0.05) == is_passing


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("independent_in_30_dimensions", "It agrees"),
        ("invents_a_correlation", "correlation of x[28] and x[29]"),
        ("shares_a_magnitude", "cokurtosis of x[3] and x[29]"),
        ("ties_three_signs", "three-way moment of x[1], x[2] and x[29]"),
        ("independent_cauchys", "It agrees"),
        ("cauchys_of_one_sign", "correlation of x[0] and x[1]"),
        ("resampled_particles", "It agrees"),
        ("resampled_and_moved", "It agrees"),
    ],
)
@pytest.mark.slow
def test_spurious_dependence_is_named_and_correct_draws_pass(name, message):
    run = trials.validate_entry(name, seed=0)
    assert run.verdict == ("pass" if message == "It agrees" else "fail")
    assert message in run.reason
    if name == "invents_a_correlation":
        (difference,) = (d for d in run.differences if d.kind == "correlation")
        assert difference.value == pytest.approx(0.2, abs=4 * difference.error)


def test_the_dependence_matrices_match_each_statistics_mean_and_variance():
    rng = np.random.default_rng(0)
    values = np.einsum("ij,jcd->icd", rng.normal(size=(3, 3)), rng.gamma(3, size=(3, 2, 2000)))
    values[2] = np.exp(values[2] / 2)
    reference = create_exact_reference(values)
    sample = StandardizedSample(create_draws(values), reference.scalings)
    for kind, factors in DEPENDENCE_FACTORS.items():
        choose = combinations if len(factors) == 3 else permutations
        for names in choose(create_draws(values).names, len(factors)):
            statistic = reference.dependence.get_statistic(kind, names)
            statistic_values = sample.compute_values(statistic)
            assert (statistic.expected, statistic.variance) == pytest.approx(
                (statistic_values.mean(), statistic_values.var())
            )


@pytest.mark.slow
def test_one_wrong_pair_among_thousands_is_found():
    rng = np.random.default_rng(0)
    reference = create_exact_reference(rng.normal(size=(80, 4, 10_000)))
    draws = rng.normal(size=(80, 4, 3000))
    correct = compare_draws(create_draws(draws), reference)
    assert correct.statistic_count > 20_000
    assert correct.max_abs_z < correct.significance_threshold
    draws[71] = 0.1 * draws[55] + np.sqrt(0.99) * draws[71]
    wrong = max(compare_draws(create_draws(draws), reference).differences, key=lambda d: abs(d.z))
    assert wrong.kind == "correlation"
    assert wrong.of == ("x55", "x71")
    assert wrong.z > correct.significance_threshold


def test_atoms_are_ties_and_not_values_that_are_close_in_sds():
    rng = np.random.default_rng(0)
    shape = 4, 50_000
    reference = create_exact_reference(
        [rng.lognormal(0, 8, shape), 1.0 * (rng.random(shape) < 0.004)]
    )
    assert [s.names for s in reference.statistics] == [("x0",)] * 9 + [("x1",)]
    for sd, share, is_in_agreement in [(8, 0.004, True), (8.5, 0.004, False), (8, 0.008, False)]:
        draws = [rng.lognormal(0, sd, shape), 1.0 * (rng.random(shape) < share)]
        assert (
            compare_draws(create_draws(draws), reference).is_in_agreement(0.05, approximate=False)
            == is_in_agreement
        )


def test_resampled_rows_reduce_the_ess_even_across_chains():
    rng = np.random.default_rng(0)
    reference = create_exact_reference(rng.normal(size=(2, 4, 50_000)))
    particles = rng.normal(size=(2, 2000))
    resampled = create_draws(particles[:, rng.integers(2000, size=(4, 20_000))])
    comparison = compare_draws(resampled, reference)
    assert compute_mean_ess(resampled.points[0]) > 40_000  # In the original row order.
    assert comparison.ess == pytest.approx(2000, rel=0.3)
    assert comparison.max_abs_z < 5


@pytest.mark.parametrize("digits", [2, 4, 15])
def test_ties_from_rounding_or_rejection_are_not_regrouped(digits):
    rng = np.random.default_rng(0)
    draws = create_draws(rng.normal(size=(1, 4, 10_000)).round(digits).repeat(2, axis=2))
    grouped = group_duplicate_rows(
        draws, create_exact_reference(rng.normal(size=(1, 4, 10_000))).marginals
    )
    assert np.array_equal(grouped.values, draws.values)
