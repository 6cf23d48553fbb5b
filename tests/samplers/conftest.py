"""Count a built-in sampler's density evaluations at the density, independently of its meter."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

from mcparity.core.arrays import Matrix, Vector
from mcparity.core.jit import compile_closure
from mcparity.inputs.cases import resolve_single_case
from mcparity.models.density import BatchDensity
from mcparity.samplers.protocol import Problem


@cache
def compile_counting_functions(density_function, gradient_function):
    """The last two elements of `data` count density and gradient evaluations."""

    def evaluate(points: Matrix, data: Vector, out: Vector) -> None:
        data[-2] += len(out)
        density_function(points, data[:-2], out)

    def differentiate(points: Matrix, data: Vector, out: Vector, gradient: Matrix) -> None:
        data[-2] += len(out)
        data[-1] += len(out)
        gradient_function(points, data[:-2], out, gradient)

    counting_density = compile_closure(evaluate, density_function)
    counting_gradient = compile_closure(differentiate, gradient_function)
    return counting_density, counting_gradient


def instrument_density(problem, monkeypatch):
    density = problem.density
    evaluate, differentiate = compile_counting_functions(density.function, density.make_gradient())
    data = np.append(density.data, [0.0, 0.0])
    counting = replace(density, function=evaluate, data=data, make_gradient=lambda: differentiate)
    return replace(problem, density=counting), lambda: tuple(data[-2:])


def instrument_nutpie(problem, monkeypatch):
    from mcparity.samplers.backends import nutpie_nuts

    calls = []
    density = problem.density

    def differentiate(*arguments):
        calls.append(1)
        density.make_gradient()(*arguments)

    # nutpie's own compiled density cannot be observed. Its statistics are the same on ours.
    monkeypatch.setattr(nutpie_nuts, "_prepare_pymc_state", nutpie_nuts._prepare_density_state)
    counting = BatchDensity(partial(density.function), density.data, lambda: differentiate)
    return replace(problem, density=counting), lambda: (len(calls), len(calls))


def instrument_pymc_nuts(problem, monkeypatch):
    from pymc.step_methods.hmc.integration import CpuLeapfrogIntegrator

    calls = []
    initialize = CpuLeapfrogIntegrator.__init__

    def initialize_with_counter(integrator, *arguments):
        initialize(integrator, *arguments)
        function = integrator._logp_dlogp_func

        def evaluate(*values):
            calls.append(1)
            return function(*values)

        integrator._logp_dlogp_func = evaluate

    monkeypatch.setattr(CpuLeapfrogIntegrator, "__init__", initialize_with_counter)
    return problem, lambda: (len(calls), len(calls))


def instrument_jax(problem, monkeypatch):
    import jax

    from mcparity.samplers.backends import jax_chains

    is_gradient_call = []
    create_density = jax_chains.create_jax_log_density

    def create_counting_density(graph):
        log_density = create_density(graph)

        @jax.custom_jvp
        def evaluate(x):
            jax.debug.callback(lambda _: is_gradient_call.append(False), x)
            return log_density(x)

        @evaluate.defjvp
        def differentiate(points, tangents):
            jax.debug.callback(lambda _: is_gradient_call.append(True), points[0])
            return jax.jvp(log_density, points, tangents)

        return evaluate

    def get_counts():
        jax.effects_barrier()
        return len(is_gradient_call), sum(is_gradient_call)

    monkeypatch.setattr(jax_chains, "create_jax_log_density", create_counting_density)
    return problem, get_counts


def instrument_stan(problem, monkeypatch):
    from mcparity.samplers.adapters.stan import Stan

    counts = []
    name, source, data = Stan().get_program(problem)
    source = source.replace("\nmodel {", '\nmodel { print("EVALUATED");')
    run_chains = Stan._run_chains

    def run_and_count(sampler, state, steps, output_directory):
        fit = run_chains(sampler, state, steps, output_directory)
        logs = Path(output_directory).glob("*.txt")
        counts.extend(log.read_text().count("EVALUATED") for log in logs)
        return fit

    monkeypatch.setattr(Stan, "get_program", lambda *_: (name, source, data))
    monkeypatch.setattr(Stan, "_run_chains", run_and_count)
    return problem, lambda: (sum(counts), sum(counts))


INSTRUMENTS = {
    "nutpie": instrument_nutpie,
    "pymc-nuts": instrument_pymc_nuts,
    "blackjax-rwm": instrument_jax,
    "blackjax-nuts": instrument_jax,
    "numpyro-nuts": instrument_jax,
    "stan": instrument_stan,
}


@pytest.fixture
def create_counted_problem(monkeypatch):
    """Given a sampler's name, return a Problem and a getter of (density, gradient) counts."""
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 1)  # The counters are not atomic.

    def create_problem(name):
        problem = Problem.from_model(resolve_single_case("normal", "tutorial").model)
        return INSTRUMENTS.get(name, instrument_density)(problem, monkeypatch)

    return create_problem
