"""BlackJAX's kernels, tuned for maximum ESS per second.

Each gets a hand-written JAX density, the exact posterior covariance, exact draws as initial points
(so it needs no warm-up), and one thread per core. The search for its settings is not timed.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache

import blackjax
import jax
import numpy as np

from benchmarks.jax_densities import DENSITY_FACTORIES, GROUP_DENSITY_FACTORIES, constrain_point
from mcparity.core.cache_directory import get_cache_directory
from mcparity.inputs.cases import resolve_single_case
from mcparity.io.cache import load_or_solve_reference
from mcparity.models.transform import Transform
from mcparity.samplers.backends.jax_loop import scan_steps
from mcparity.samplers.protocol import Meter, Problem
from mcparity.validation.statistics.convergence import compute_min_ess

CORE_COUNT = os.cpu_count()
THREAD_POOL = ThreadPoolExecutor(CORE_COUNT)
TRIAL_SECONDS = 0.05  # The minimum duration of one trial of the search.


_REGISTERED_CASES = {}


def enable_compilation_cache():
    """Cache XLA executables on disk. This shortens a benchmark and affects no timed work."""
    jax.config.update("jax_compilation_cache_dir", str(get_cache_directory() / "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def register_case(case, points):
    """Register a `case` that cannot be resolved by name, with posterior `points[dim, k]`."""
    _REGISTERED_CASES[case.model_name, case.name] = case.model, points


@cache
def get_model_and_draws(model_name, case):
    if (model_name, case) in _REGISTERED_CASES:
        return _REGISTERED_CASES[model_name, case]
    model = resolve_single_case(model_name, case).model
    return model, load_or_solve_reference(model, 0.05).reference.draws.flat_points


@cache
def compile_kernel(model_name, case, kind, is_dense, unconstrained, block_length):
    """Return exact draws, and jitted functions that initialize and advance the chains.

    One call advances the chains by at most `block_length` steps.
    """
    model, exact_draws = get_model_and_draws(model_name, case)
    density = (DENSITY_FACTORIES | GROUP_DENSITY_FACTORIES)[model_name](model)
    bounds = model.bounds if unconstrained else np.full_like(model.bounds, np.inf)
    unconstrained_draws = Transform(bounds).unconstrained(exact_draws).T
    covariance = np.atleast_2d(np.cov(unconstrained_draws.T))
    metric = covariance if is_dense else np.diag(covariance)

    def compute_log_density(u):
        x, log_jacobian = constrain_point(u, bounds)
        return density(x) + log_jacobian

    def create_kernel(step_size, leapfrog_step_count):
        if kind == "random walk":
            factor = np.linalg.cholesky(covariance) * 2.38 / np.sqrt(len(covariance))
            return blackjax.additive_step_random_walk.normal_random_walk(
                compute_log_density, factor
            )
        if kind == "NUTS":
            return blackjax.nuts(compute_log_density, step_size, metric)
        return blackjax.hmc(compute_log_density, step_size, metric, leapfrog_step_count)

    def advance_chains(key, states, step_size, leapfrog_step_count, step_count):
        def take_step(keys, states):
            states, info = jax.vmap(create_kernel(step_size, leapfrog_step_count).step)(
                keys, states
            )
            calls = getattr(info, "num_integration_steps", np.ones(len(keys), int))
            call_count = calls.sum()
            is_divergent = getattr(info, "is_divergent", calls < 0)
            return states, (states.position, call_count, is_divergent.sum())

        keys = jax.random.split(key, (block_length, len(states.position)))
        states, (positions, calls, divergences) = scan_steps(take_step, states, keys, step_count)
        natural_positions = jax.vmap(jax.vmap(lambda u: constrain_point(u, bounds)[0]))(positions)
        return states, (natural_positions, calls.sum(), divergences.sum())

    return (
        unconstrained_draws,
        jax.jit(jax.vmap(create_kernel(1.0, 1).init)),
        jax.jit(advance_chains),
    )


@dataclass(frozen=True)
class Peer:
    model: str
    case: str
    kind: str  # "random walk", "HMC" or "NUTS"
    chains: int = 32 * CORE_COUNT
    is_dense: bool = False
    unconstrained_scale: bool = True
    step_size: float = 1.0  # The leapfrog step size.
    leapfrog_step_count: int = 1

    max_draws = 10**8  # Thousands of chains need more than the default budget to pass R-hat.

    @property
    def __name__(self):
        return f"BlackJAX's {self.kind}, {self.chains} chains"

    @property
    def block_length(self):
        """The maximum number of steps per compiled call."""
        return 256 if self.kind == "random walk" else 64

    def _get_compiled_kernel(self):
        options = self.kind, self.is_dense, self.unconstrained_scale, self.block_length
        return compile_kernel(self.model, self.case, *options)

    def prepare(self, problem, starts, rng):
        problem.meter.exclude_mode_search()
        with problem.meter.compiling():
            exact_draws, initialize, run = self._get_compiled_kernel()
            points = rng.choice(exact_draws, len(starts))
            groups = [initialize(group) for group in np.split(points, CORE_COUNT)]
            jax.block_until_ready(
                run(jax.random.key(0), groups[0], self.step_size, self.leapfrog_step_count, 0)
            )
        self._count_calls(problem.meter, len(starts))
        return problem, groups, rng

    def advance(self, state, steps):
        problem, groups, rng = state
        _, _, run = self._get_compiled_kernel()

        def run_group(states, seed):
            blocks = []
            for offset in range(0, steps, self.block_length):
                key = jax.random.key(seed + offset)
                step_count = min(self.block_length, steps - offset)
                states, records = run(
                    key, states, self.step_size, self.leapfrog_step_count, step_count
                )
                blocks.append(jax.block_until_ready(records))
            return states, blocks

        seeds = rng.integers(2**60, size=CORE_COUNT).tolist()
        groups, blocks = zip(*THREAD_POOL.map(run_group, groups, seeds), strict=True)
        with problem.meter.exclude_overhead():
            draws = [
                self._join_blocks(problem.meter, group_blocks)[:steps].swapaxes(0, 1)
                for group_blocks in blocks
            ]
            return np.concatenate(draws), (problem, groups, rng)

    def _join_blocks(self, meter, blocks):
        """Count one group's calls and divergences, and return its draws `[steps, chains, dim]`."""
        draws, calls, divergences = zip(*jax.device_get(blocks), strict=True)
        self._count_calls(meter, int(sum(calls)))
        meter.divergences += int(sum(divergences))
        return np.concatenate(draws)

    def _count_calls(self, meter, call_count):
        meter.density_calls += call_count
        if self.kind != "random walk":
            meter.gradient_calls += call_count


@cache
def create_problem(model_name, case):
    """Search for the modes once, for all the trials on a case."""
    return Problem.from_model(get_model_and_draws(model_name, case)[0])


@cache
def measure_ess_per_second(peer):
    """Return ESS per second over a short run, or 0 if `peer` has too many divergences to pass."""
    problem = replace(create_problem(peer.model, peer.case), meter=Meter())
    state = peer.prepare(problem, np.empty(peer.chains), np.random.default_rng(0))
    seconds = 0.0
    steps = peer.block_length
    draw_count = 0
    while seconds < TRIAL_SECONDS:
        steps *= 2
        start = problem.meter.read_clock()
        draws, state = peer.advance(state, steps)
        seconds = problem.meter.read_clock() - start
        draw_count += steps * peer.chains
    if problem.meter.divergences > 5e-4 * draw_count:
        return 0.0
    rows = draws[:64, :1024].transpose(2, 0, 1)
    if len(rows) > 5:
        rows = rows[np.unique(np.array([0, 1, -2, -1]) % len(rows))]
    efficiency = np.min([compute_min_ess(row) / row.size for row in rows])
    return np.nan_to_num(efficiency) * draws[..., 0].size / seconds


def precompile_kernels(peer, chain_counts):
    """Compile for each of `chain_counts` concurrently. Compilation is most of a search's time."""
    problem = create_problem(peer.model, peer.case)
    peer._get_compiled_kernel()  # So that the threads share one jitted function.

    def prepare_peer(chain_count):
        rng = np.random.default_rng(0)
        replace(peer, chains=chain_count).prepare(problem, np.empty(chain_count), rng)

    list(THREAD_POOL.map(prepare_peer, chain_counts))


def tune_peer(peer, **choices):
    """Return `peer` with the fastest of the `choices` for each setting, one setting at a time."""
    for name, values in choices.items():
        peer = max((replace(peer, **{name: value}) for value in values), key=measure_ess_per_second)
    return peer


def tune_random_walk(case):
    peer = Peer(case.model_name, case.name, "random walk", unconstrained_scale=False)
    chain_counts = [count * CORE_COUNT for count in (32, 128, 512, 2048)]
    precompile_kernels(peer, chain_counts)
    return tune_peer(peer, chains=chain_counts, unconstrained_scale=(False, True))


def tune_hamiltonian(case, kind, chains_per_core=32):
    """Return the tuned HMC or NUTS peer. The search starts at `chains_per_core` chains per core."""
    exact_draws = compile_kernel(case.model_name, case.name, kind, False, True, 64)[0]
    eigenvalues = np.linalg.eigvalsh(np.atleast_2d(np.corrcoef(exact_draws.T)))
    is_dense = bool(eigenvalues[-1] > 4 * eigenvalues[0])
    peer = Peer(case.model_name, case.name, kind, is_dense=is_dense)
    peer = replace(peer, step_size=1.6, chains=chains_per_core * CORE_COUNT)
    if kind == "HMC":
        counts_per_core = (chains_per_core, 4 * chains_per_core, 16 * chains_per_core)
        length_factors = (0.7, 1, 1.5, 2.2, 3.3, 5)
    else:
        counts_per_core = (1, 8, 32)
        length_factors = (1,)
    chain_counts = [count * CORE_COUNT for count in counts_per_core]
    precompile_kernels(peer, {peer.chains, *chain_counts})

    # Halve the step size at a constant trajectory length, while that is at least 5 times faster.
    while True:
        refined_peer = replace(
            peer, step_size=peer.step_size / 2, leapfrog_step_count=2 * peer.leapfrog_step_count
        )
        if measure_ess_per_second(peer) > 0.2 * measure_ess_per_second(refined_peer):
            break
        peer = refined_peer

    candidates = []
    for size_factor in (1.4, 1, 0.7, 0.5, 0.35):
        for length_factor in length_factors:
            step_size = peer.step_size * size_factor
            step_count = max(1, round(peer.leapfrog_step_count * length_factor / size_factor))
            candidates.append(replace(peer, step_size=step_size, leapfrog_step_count=step_count))
    peer = max(candidates, key=measure_ess_per_second)
    return tune_peer(peer, chains=chain_counts)
