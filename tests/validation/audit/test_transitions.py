import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.zoo import deceptive_samplers, subtle_bugs
from mcparity.validation.audit.decisions import find_decisions
from mcparity.validation.audit.terms import explain_imbalance, select_imbalanced_pairs
from mcparity.validation.audit.transitions import measure_transition


def tempered_walk(target, start, steps, rng, power=1.0):
    def propose(x):
        y = x + target.scale * rng.standard_normal(target.dim)
        return y, (power - 1) * (target.log_density(y) - target.log_density(x))

    return deceptive_samplers.run_metropolis_hastings(target, start, steps, rng, propose)


def measure_pairs(kernel, steps):
    decisions = find_decisions(kernel, steps)
    transitions = [measure_transition(kernel, *step, 1.0, decisions) for step in steps]
    return [each.pair for each in transitions if each.pair]


@given(power=st.floats(1.0001, 3))
def test_the_imbalance_is_the_error_in_the_log_ratio(create_kernel, steps, power):
    kernel = create_kernel(tempered_walk, power=power)
    log_density = kernel.target.log_density
    pairs = measure_pairs(kernel, steps[:6])
    assert pairs
    for pair in pairs:
        change = log_density(pair.forward.end) - log_density(pair.forward.start)
        assert pair.log_imbalance == pytest.approx((power - 1) * change, abs=1e-6)
        assert pair.acceptance == pytest.approx(min(1, np.exp(power * change)), abs=1e-6)


@pytest.mark.parametrize(
    "sampler",
    [
        subtle_bugs.random_walk,
        subtle_bugs.log_scale_walk,
        subtle_bugs.mala,
        subtle_bugs.hmc,
        deceptive_samplers.reflecting_walk,
        deceptive_samplers.dilation,
        deceptive_samplers.delayed_acceptance,
    ],
)
def test_every_pair_of_a_reversible_sampler_is_balanced(create_kernel, steps, sampler):
    pairs = measure_pairs(create_kernel(sampler), steps)
    assert len(pairs) >= 4
    assert [pair.log_imbalance for pair in pairs if not pair.is_balanced] == []


def test_a_move_from_next_to_a_bound_is_paired(create_kernel, steps):
    kernel = create_kernel(subtle_bugs.random_walk)
    decisions = find_decisions(kernel, steps)
    start = np.array([4.0, kernel.target.upper[1] - 1e-6])
    transitions = [measure_transition(kernel, start, script, 1.0, decisions) for _, script in steps]
    assert {each.is_balanced for each in transitions if each.has_moved} == {True}


@pytest.mark.parametrize(
    "bug", [bug for bug, (sampler, *_) in subtle_bugs.BUGS.items() if "walk" in sampler.__name__]
)
def test_the_term_and_its_factor_are_exact(create_kernel, steps, bug):
    sampler, term, factor = subtle_bugs.BUGS[bug]
    kernel = create_kernel(sampler, bug=bug)
    pairs = select_imbalanced_pairs(measure_pairs(kernel, steps))
    explanation = explain_imbalance(pairs, kernel.target)
    assert len(pairs) >= 6
    assert (explanation and explanation.term, explanation and explanation.factor) == (term, factor)
