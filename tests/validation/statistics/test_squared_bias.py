"""b^2, and the figures per gradient that `bench` gives."""

import math

import numpy as np
import pytest

import mcparity
from mcparity.validation.records import Marginal
from mcparity.validation.statistics.squared_bias import (
    compute_squared_bias,
    count_draws_to_low_bias,
)

STANDARD = Marginal(0.0, 1.0, [], [], [], sd_of_square=math.sqrt(2))


def test_squared_bias_is_that_of_the_median_chains_worst_coordinate():
    values = np.sqrt([[[1.0], [2.0], [9.0]], [[1.5], [4.0], [1.0]]])
    assert compute_squared_bias(values, [STANDARD] * 2) == pytest.approx([(4 - 1) ** 2 / 2])


def test_draws_to_low_bias_count_until_the_bias_stays_low():
    assert count_draws_to_low_bias(np.array([0.5, 0.001, 0.02, 0.009, 0.008])) == 4
    assert math.isnan(count_draws_to_low_bias(np.array([0.001, 0.02])))


@pytest.mark.slow
def test_bench_counts_gradients_and_leaves_the_warm_up_out_of_b_squared(tmp_path):
    def sample_iid(target, start, steps, rng):
        for _ in range(5000 + 7 * steps):
            target.gradient(start)
        return rng.standard_normal((steps, 1))

    sample_iid.chains = 16
    samplers = [sample_iid, "adaptive"]
    options = {"ess": 16_000, "seconds": 60, "repeats": 1}
    report = mcparity.bench("gaussian[dim=1]", samplers, out=tmp_path, **options)
    counted, walk = report.runs
    (timing,) = report.runs[0].timings
    assert counted.ess_per_gradient == pytest.approx(timing.ess / (16 * 5000 + 7 * timing.draws))
    assert timing.gradients[0] == pytest.approx(7 * 10)
    assert counted.gradients_to_low_bias % 7 == pytest.approx(0)
    assert math.isnan(walk.ess_per_gradient)
    assert len(list(tmp_path.glob("figures/*gradients.png"))) == 1
    assert "Gradients until b² < 0.01" in repr(report)


@pytest.mark.slow
def test_there_is_no_b_squared_where_x_squared_has_no_variance(tmp_path):
    options = {"ess": 16_000, "repeats": 1, "out": tmp_path}
    (run,) = mcparity.bench("student[dim=1]", "hmc", **options).runs
    assert run.ess_per_gradient > 0
    assert math.isnan(run.gradients_to_low_bias)
    assert not list(tmp_path.glob("figures/*gradients.png"))
