"""A JAX loop that compiles once for every step count, and computes no surplus step."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def scan_steps(
    step: Callable[[Any, Any], tuple[Any, Any]], state: Any, keys: Any, step_count: Any
) -> tuple[Any, Any]:
    """Run `jax.lax.scan` over only the first `step_count` keys.

    Parameters
    ----------
    step
        `step(key, state)` returns the next state and a pytree to record.
    state
        The initial state.
    keys
        One entry per step. Its length is static, and is the maximum of `step_count`.
    step_count
        It may be traced, so a new value causes no compilation.

    Returns
    -------
    tuple
        The final state, and the stacked records. Rows from `step_count` on are zero.
    """
    step = jax.jit(step)  # So that `eval_shape` and the loop share one trace.
    _, shapes = jax.eval_shape(step, keys[0], state)
    records = jax.tree.map(lambda leaf: jnp.zeros((len(keys), *leaf.shape), leaf.dtype), shapes)

    def run_step(index: Any, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        def write_row(rows: Any, row: Any) -> Any:
            return jax.lax.dynamic_update_index_in_dim(rows, row, index, 0)

        state, record = step(keys[index], carry[0])
        return state, jax.tree.map(write_row, carry[1], record)

    state, records = jax.lax.fori_loop(0, step_count, run_step, (state, records))
    return state, records
