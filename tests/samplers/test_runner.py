"""The cost that `ChainRunner` records."""

import time

import numpy as np

from mcparity.core.compilation import mark_compilation
from mcparity.inputs.cases import resolve_single_case
from mcparity.samplers.protocol import Cost, Problem
from mcparity.samplers.runner import ChainRunner
from mcparity.samplers.sampler_adapter import SamplerAdapter


def test_cost_excludes_compilation_and_overhead(monkeypatch):
    increments = []
    monkeypatch.setattr(time, "perf_counter", lambda: float(sum(increments)))

    class Sampler:
        def prepare(self, problem, starts, rng):
            with mark_compilation():
                increments.append(1)
            increments.append(2)
            return problem.meter, starts, rng

        def advance(self, state, steps):
            meter, starts, rng = state
            with mark_compilation():
                increments.append(4)
            with meter.exclude_overhead():
                increments.append(8)
            increments.append(16)
            return starts[:, None] + 0.01 * rng.random((len(starts), steps, 2)), state

    problem = Problem.from_model(resolve_single_case("normal", "tutorial").model)
    chains = ChainRunner(problem, SamplerAdapter("sampler", Sampler()), np.random.default_rng(0))
    assert chains.extend_chains(10).cost == Cost(5, 2, 16)
