"""Check a kernel written in JAX: here, BlackJAX's Barker proposal.

python examples/blackjax_kernel.py
mcparity validate --model normal --case tiny --sampler examples/blackjax_kernel.py:Barker
"""

import blackjax
import jax
import numpy as np

import mcparity

BLOCK = 256  # The maximum number of steps per compiled call.


class Barker:
    """A class moves all its chains together.

    JAX compiles once for each number of chains, which the harness reports as compile time.
    """

    unconstrained = markov = True
    chains = 32

    def prepare(self, problem, starts, rng):
        target = problem.target
        kernel = blackjax.barker(target.jax_log_density, 1.0, target.scale**2)

        def run_block(key, start, step_count):
            def step(index, carry):
                state, draws = carry
                state, _ = kernel.step(jax.random.fold_in(key, index), state)
                return state, draws.at[index].set(state.position)

            # Unlike the length of a scan, step_count can change without a new compilation.
            carry = kernel.init(start), jax.numpy.zeros((BLOCK, target.dim))
            return jax.lax.fori_loop(0, step_count, step, carry)[1]

        return jax.jit(jax.vmap(run_block, (0, 0, None))), starts, rng

    def advance(self, state, steps):
        run_block, positions, rng = state
        blocks = []
        for first in range(0, steps, BLOCK):
            step_count = min(BLOCK, steps - first)
            keys = jax.random.split(jax.random.key(rng.integers(2**63)), len(positions))
            blocks.append(np.asarray(run_block(keys, positions, step_count))[:, :step_count])
            positions = blocks[-1][:, -1]
        return np.concatenate(blocks, axis=1), (run_block, positions, rng)

    def restart(self, state, starts, rng):
        return state[0], starts, rng


if __name__ == "__main__":
    print(mcparity.validate("normal", Barker, case="tiny"))
