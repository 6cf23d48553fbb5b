"""Shared by the JAX back ends: PyMC's density in JAX, and a compiled loop over chains."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.jax_precision import enable_x64_for_run, import_pytensor_jax
from mcparity.core.threads import map_in_threads
from mcparity.models.adapters.pymc.graph import PymcGraph
from mcparity.samplers.backends.jax_loop import scan_steps
from mcparity.samplers.protocol import Meter, Problem

BLOCK_LENGTH = 512  # The maximum number of steps per compiled call.
_GROUP_COUNT = 2  # A random walk's chains run in this many vectorised groups, which threads share.

# (key, one chain's position) -> state, density calls
type WarmupFunction = Callable[[Any, Any], tuple[Any, Any]]
# (key, one chain's state) -> next state, (position, density calls, divergences)
type StepFunction = Callable[[Any, Any], tuple[Any, tuple[Any, Any, Any]]]


def create_jax_log_density(graph: PymcGraph) -> Callable[[Any], Any]:
    """Return the PyMC model's log density as a function of a flat, unconstrained point."""
    import_pytensor_jax()
    enable_x64_for_run()
    from pymc.sampling.jax import get_jaxified_logp

    logp = get_jaxified_logp(graph.model)
    return lambda point: logp(
        [point[variable.span].reshape(variable.shape) for variable in graph.variables]
    )


@dataclass(frozen=True)
class JaxChains:
    graph: PymcGraph
    meter: Meter
    run_block: Callable[..., Any]
    groups: tuple[Any, ...]  # Each group's (keys, states).
    is_nuts: bool

    def advance(self, steps: int) -> tuple[Floats, "JaxChains"]:
        """Return the draws `[chains, steps, dim]` and the next state."""

        def run_group(carry: Any) -> tuple[Any, list[Any]]:
            blocks = []
            for offset in range(0, steps, BLOCK_LENGTH):
                carry, records = self.run_block(carry, min(BLOCK_LENGTH, steps - offset))
                blocks.append(jax.block_until_ready(records))
            return carry, blocks

        groups, blocks = zip(*map_in_threads(run_group, self.groups), strict=True)
        with self.meter.exclude_overhead():
            group_records = [self._join_blocks(group_blocks, steps) for group_blocks in blocks]
            draws, calls, divergences = map(np.concatenate, zip(*group_records, strict=True))
            self.count_calls(int(calls.sum()))
            self.meter.divergences += int(divergences.sum())
            return self.graph.convert_points(draws, to_pymc=False), replace(self, groups=groups)

    def count_calls(self, call_count: int) -> None:
        """Add `call_count` evaluations to the meter."""
        self.meter.density_calls += call_count
        if self.is_nuts:
            self.meter.gradient_calls += call_count

    def _join_blocks(self, blocks: list[Any], steps: int) -> list[Any]:
        """Return one group's records as arrays `[chains, steps, ...]`."""
        fields = zip(*blocks, strict=True)
        if self.is_nuts:
            return [np.concatenate(field)[None, :steps] for field in fields]
        return [np.concatenate(field, axis=1)[:, :steps] for field in fields]


def start_chains(
    problem: Problem,
    starts: Floats,
    rng: np.random.Generator,
    build_kernel: Callable[[Callable[[Any], Any]], tuple[WarmupFunction, StepFunction]],
    is_nuts: bool = True,
) -> JaxChains:
    """Compile and warm up. `build_kernel(log_density)` returns one chain's warm-up and step.

    NUTS is not vectorised: under `vmap`, every chain would compute the longest trajectory.
    """
    with problem.meter.compiling():
        graph = problem.get_graph()
        warm_up_chain, run_step = build_kernel(create_jax_log_density(graph))

        def run_block(carry: Any, step_count: Any) -> Any:
            key, subkey = jax.random.split(carry[0])
            state, records = scan_steps(
                run_step, carry[1], jax.random.split(subkey, BLOCK_LENGTH), step_count
            )
            return (key, state), records

        def run_warmup(key: Any, position: Any) -> Any:
            key, subkey = jax.random.split(key)
            state, call_count = warm_up_chain(subkey, position)
            return (key, state), call_count

        keys = jax.random.split(jax.random.key(int(rng.integers(2**31))), len(starts))
        positions = graph.convert_points(starts, to_pymc=True)
        inputs = list(zip(keys, positions, strict=True))
        if not is_nuts:
            inputs = _split_into_groups(keys, positions)
            run_warmup = jax.vmap(run_warmup)
            run_block = jax.vmap(run_block, (0, None))
        compiled_warmup = jax.jit(run_warmup).lower(*inputs[0]).compile()
    results = map_in_threads(lambda group: jax.block_until_ready(compiled_warmup(*group)), inputs)
    groups, call_counts = zip(*results, strict=True)
    with problem.meter.compiling():
        compiled_block = jax.jit(run_block).lower(groups[0], BLOCK_LENGTH).compile()
    chains = JaxChains(graph, problem.meter, compiled_block, groups, is_nuts)
    chains.count_calls(int(np.sum(jax.device_get(call_counts))))
    return chains


def _split_into_groups(keys: Any, positions: Floats) -> list[tuple[Any, Any]]:
    """Groups have equal sizes, so that they share one compiled function."""
    group_size = len(keys)
    if group_size % _GROUP_COUNT == 0:
        group_size //= _GROUP_COUNT
    return [
        (keys[i : i + group_size], positions[i : i + group_size])
        for i in range(0, len(keys), group_size)
    ]
