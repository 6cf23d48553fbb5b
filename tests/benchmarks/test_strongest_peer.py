import numpy as np
import pytest

from mcparity.inputs.cases import resolve_single_case
from mcparity.inputs.samplers import resolve_single_sampler
from mcparity.samplers.protocol import Problem
from mcparity.samplers.runner import ChainRunner


@pytest.mark.slow
def test_peer_computes_only_the_steps_that_it_returns(python, root):
    """It runs in a process of its own, since the benchmark sets JAX's global flags."""
    code = f"import runpy; runpy.run_path({__file__!r}, run_name='__main__')"
    assert python("-c", code, PYTHONPATH=str(root)).split() == ["10", "300"]


if __name__ == "__main__":
    from benchmarks.strongest_peer import CORE_COUNT, Peer

    peer = Peer("normal", "tutorial", "random walk", chains=2 * CORE_COUNT)
    problem = Problem.from_model(resolve_single_case("normal", "tutorial").model)
    chains = ChainRunner(problem, resolve_single_sampler(peer), np.random.default_rng(0))
    initial_calls = chains.cost.density_calls
    for step_count in (10, 300):  # Neither is a multiple of the 256 steps of a compiled call.
        calls = chains.extend_chains(step_count).cost.density_calls - initial_calls
        print(calls // chains.chain_count)
