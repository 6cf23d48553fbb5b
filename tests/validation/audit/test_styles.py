"""The ways in which people write one sampler. Each has a tempered ratio, decided at `# decides`."""

import linecache
import math

import numba
import numpy as np
import pytest
from scipy import stats

from mcparity.validation.audit.decisions import find_decisions
from mcparity.validation.audit.location import locate_decision
from mcparity.validation.audit.structure import select_kernel, split_sweep
from mcparity.validation.audit.terms import explain_imbalance, select_imbalanced_pairs
from mcparity.validation.audit.transitions import measure_transition

POWER = 1.01


def get_log_ratio(target, x, y):
    return POWER * (target.log_density(y) - target.log_density(x))


def first_draw_is_start(target, start, steps, rng):
    draws = np.tile(start, (steps, 1))
    noise = rng.normal(size=(steps, target.dim))
    uniforms = rng.uniform(size=steps)
    for t in range(1, steps):
        draws[t] = draws[t - 1]
        y = draws[t] + target.scale * noise[t]
        if np.log(uniforms[t]) < get_log_ratio(target, draws[t], y):  # decides
            draws[t] = y
    return draws


def stores_before_moving(target, start, steps, rng):
    draws = []
    x = start
    for _ in range(steps):
        draws.append(x)
        y = rng.multivariate_normal(x, np.diag(target.scale**2))
        probability = math.exp(min(0.0, get_log_ratio(target, x, y)))
        if rng.uniform(0, 1) > probability:  # decides
            continue
        x = y
    return draws


def noise_by_columns(target, start, steps, rng):
    noise = rng.standard_t(5, (target.dim, steps))
    x = start
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        y = x + target.scale * noise[:, t]
        threshold = -rng.exponential()
        is_accepted = threshold < get_log_ratio(target, x, y)  # decides
        draws[t] = x = y if is_accepted else x
    return draws


def selects_with_numpy(target, start, steps, rng):
    x = start
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        y = x + stats.norm.rvs(scale=target.scale, random_state=rng)
        log_u = np.log(rng.random())
        x = np.where(log_u < get_log_ratio(target, x, y), y, x)  # decides
        draws[t] = x
    return draws


def decides_by_binomial(target, start, steps, rng):
    x = start
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        y = x + target.scale * rng.uniform(-2, 2, target.dim)
        if rng.binomial(1, min(1, np.exp(get_log_ratio(target, x, y)))):  # decides
            x[:] = y
        draws[t] = x
    return draws


def scales_by_start(target, start, steps, rng):
    x = start
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        y = x + (0.5 + 0.05 * np.abs(start)) * rng.standard_normal(target.dim)
        if np.log(rng.random()) < get_log_ratio(target, x, y):  # decides
            x = y
        draws[t] = x
    return draws


def one_coordinate_per_draw(target, start, steps, rng):
    x = start
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        y = x.copy()
        y[t % target.dim] += rng.laplace()
        log_ratio = get_log_ratio(target, x, y)
        if log_ratio > 0 or rng.random() < np.exp(log_ratio):  # decides
            x = y
        draws[t] = x
    return draws


@numba.njit
def compiled_decision(log_ratio, rng):
    return np.log(rng.random()) < log_ratio  # decides


@numba.njit
def has_compiled_helper(target, start, steps, rng):
    x = start
    draws = np.empty((steps, target.dim))
    for t in range(steps):
        y = x + target.scale * rng.standard_normal(target.dim)
        if compiled_decision(POWER * (target.log_density(y) - target.log_density(x)), rng):
            x = y
        draws[t] = x
    return draws


class CallableSampler:
    def decide(self, log_ratio, rng):
        probability = min(1, np.exp(log_ratio))
        return rng.choice([True, False], p=[probability, 1 - probability])  # decides

    def __call__(self, target, start, steps, rng):
        draws = [start]
        for _ in range(steps):
            y = draws[-1] + target.scale * rng.logistic(size=target.dim) / 2
            draws.append([draws[-1], y][int(self.decide(get_log_ratio(target, draws[-1], y), rng))])
        return np.array(draws[1:])


@pytest.mark.parametrize(
    "sampler",
    [
        first_draw_is_start,
        stores_before_moving,
        noise_by_columns,
        selects_with_numpy,
        decides_by_binomial,
        scales_by_start,
        one_coordinate_per_draw,
        has_compiled_helper,
        CallableSampler(),
    ],
)
def test_each_style_gives_its_factor_and_its_line(create_kernel, steps, sampler):
    kernel = select_kernel(create_kernel(sampler), steps)
    kernel = next(iter(split_sweep(kernel, steps)), kernel)
    decisions = find_decisions(kernel, steps)
    pairs = [measure_transition(kernel, *step, 1.0, decisions).pair for step in steps]
    explanation = explain_imbalance(select_imbalanced_pairs(pairs), kernel.target)
    assert (explanation.term, explanation.factor) == ("log-density", POWER)
    line = locate_decision(kernel, steps, decisions)
    assert line.path == __file__
    assert linecache.getline(line.path, line.number).strip().endswith("# decides")
