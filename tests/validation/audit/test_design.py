import numpy as np
import pytest
from scipy.special import ndtr

from benchmarks.zoo import deceptive_samplers as samplers
from mcparity.validation.audit.branches import Branch, has_state_dependent_branch
from mcparity.validation.audit.design import MAX_WEIGHT, Design
from mcparity.validation.audit.script import Address
from mcparity.validation.audit.updates import FINE_GRID_SIZE, prepare_update

NOISE = Address((0, 0, 0), 0)
SELECTOR = Address((1, 0, 0), 0)


def test_weights_undo_the_aim_at_rare_events(pool):
    """Each z-test has a false-alarm rate of 6e-7. Without the weights, all three events fail."""
    design = Design(pool, [NOISE], [Branch(SELECTOR, 0.4, 0.401)], 1e-5)
    rng = np.random.default_rng(0)
    lowest_sigma = pool.points[1, pool.rare_regions[2]].max()
    rows = []
    for _ in range(8000):
        start, script, weight = design.draw_step(rng)
        noise, selector = ndtr(script.get_values([NOISE, SELECTOR]))
        rows.append([weight, 1, noise < 3e-5, 0.4 < selector < 0.401, start[1] <= lowest_sigma])
    weights, *events = np.transpose(rows)
    expected = [1, 3e-5, 0.001, pool.weights[pool.rare_regions[2]].sum()]

    def compute_z(values):
        return (values.mean(axis=1) - expected) / (values.std(axis=1) + 1e-12) * len(weights) ** 0.5

    assert weights.max() <= MAX_WEIGHT
    assert np.abs(compute_z(weights * events)).max() < 5
    assert compute_z(np.array(events))[1:].min() > 5


@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        (samplers.rare_branch_of_a_uniform, (0, 0.001)),
        (samplers.rare_branch_in_mid_range, (0.4, 0.401)),
        (samplers.rare_branch_of_a_choice, (0.6, 0.60001)),
        (samplers.rare_branch_of_a_normal, (ndtr(3.5), 1)),
    ],
)
def test_a_rare_branch_is_found(create_kernel, steps, pool, sampler, expected):
    update = prepare_update(create_kernel(sampler), steps, pool).find_branches(FINE_GRID_SIZE)
    (branch,) = update.design.branches
    assert (branch.low, branch.high) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        (samplers.state_dependent_choice, True),
        (samplers.rarely_truncated_walk, True),
        (samplers.rare_branch_of_a_uniform, False),
    ],
)
def test_a_branch_that_depends_on_the_state_is_recognised(
    create_kernel, steps, pool, sampler, expected
):
    update = prepare_update(create_kernel(sampler), steps, pool)
    script = steps[0][1].override_sites(update.decisions)
    points = [np.array([3.0, 7.0]), np.array([4.0, 7.5])]
    assert has_state_dependent_branch(update.kernel, script, points) == expected
