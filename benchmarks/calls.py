"""Calls from Python: `sample` against nutpie, `calibrate` against simuk, overheads, and scaling.

uv run --group benchmarks python -m benchmarks.calls [--peers-only] [--simulations N]
"""

import argparse
import logging
import time
import timeit
import tracemalloc
import warnings
from functools import partial
from unittest.mock import patch

import numpy as np
import nutpie
import pymc as pm
import simuk
from pytensor.compile.maker import FunctionMaker

import mcparity
from benchmarks.tables import format_target_status, print_row, print_table
from benchmarks.zoo.wrong_models import create_bandit_model
from examples.my_sampler import metropolis
from mcparity.core.compilation import detect_compilation, mark_compilation
from mcparity.inputs.cases import resolve_single_case
from mcparity.samplers.protocol import Meter, Problem


def measure_median_seconds(call, repeats=5):
    """Return the median duration of `call` over `repeats` calls, after one warm-up call."""
    call()
    return float(np.median(timeit.repeat(call, number=1, repeat=repeats)))


def create_normal_model():
    values = mcparity.simulate("normal", case="tutorial")["value"].to_numpy()
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("mu", 0, 100), pm.Uniform("sigma", 0, 10), observed=values)
    return model


def time_call_without_compilation(call):
    """Return the seconds that `call` takes, excluding PyTensor rewrites and Numba compilation."""
    meter = Meter()
    initialize = mark_compilation()(FunctionMaker.__init__)
    link = mark_compilation()(FunctionMaker.create)
    start = meter.read_clock()
    with patch.multiple(FunctionMaker, __init__=initialize, create=link), detect_compilation(meter):
        call()
    return meter.read_clock() - start


def compare_with_nutpie(name):
    """Yield rows that compare `sample` with nutpie, PyMC's fastest sampler, once compiled."""
    compiled_model = nutpie.compile_pymc_model(
        resolve_single_case(name, "tutorial").model.get_pymc_model()
    )
    peer_seconds = measure_median_seconds(
        lambda: nutpie.sample(compiled_model, chains=4, progress_bar=False)
    )
    for sampler in ("independence", "adaptive"):
        our_seconds = measure_median_seconds(
            lambda sampler=sampler: mcparity.sample(name, sampler, chains=4, draws=1000), 21
        )
        yield format_ratio_row(
            f"`sample`, {name}, `{sampler}`; `nutpie.sample`", our_seconds, peer_seconds
        )


def compare_with_simuk(name, model, simulation_count):
    def run_simuk(count):
        settings = {"nuts_sampler": "pymc", "chains": 4, "quiet": True}
        simuk.SBC(
            model, num_simulations=count, sample_kwargs=settings, seed=1, progress_bar=False
        ).run_simulations()

    run_simuk(1)
    peer_seconds = time_call_without_compilation(lambda: run_simuk(simulation_count))
    our_seconds = measure_median_seconds(
        lambda: mcparity.calibrate(name, "independence", case="tutorial"), 1
    )
    label = f"`calibrate`, {name}, per simulation; simuk"
    return format_ratio_row(label, our_seconds / 1000, peer_seconds / simulation_count)


def format_ratio_row(name, our_seconds, peer_seconds):
    ratio = peer_seconds / our_seconds
    verdict = f"{ratio:.1f}x (100x: {format_target_status(ratio >= 100)})"
    return [name, f"{our_seconds * 1e3:.1f} ms", f"{peer_seconds * 1e3:,.0f} ms", verdict]


def measure_overheads():
    problem = Problem.from_model(resolve_single_case("normal", "tutorial").model)
    point = np.array([8.0, 3.5])
    log_density = problem.target.log_density
    call_seconds = (
        min(timeit.repeat(lambda: log_density(point), number=100_000, repeat=5)) / 100_000
    )
    yield [
        "`target.log_density`, arithmetic included",
        f"{call_seconds * 1e6:.2f} µs",
        f"1 µs: {format_target_status(call_seconds <= 1e-6)}",
    ]

    for name in ("normal", "bandit"):
        sampler_seconds = 0.0

        def run_timed_metropolis(target, start, steps, rng):
            nonlocal sampler_seconds
            start_time = time.perf_counter()
            draws = metropolis(target, start, steps, rng)
            sampler_seconds += time.perf_counter() - start_time
            return draws

        mcparity.validate(name, "independence", case="tutorial")
        total_seconds = timeit.timeit(
            lambda model_name=name: mcparity.validate(
                model_name, run_timed_metropolis, case="tutorial"
            ),
            number=1,
        )
        overhead = total_seconds / sampler_seconds - 1
        label = f"The harness, on top of a plain-Python Metropolis, {name}"
        yield [
            label,
            f"{overhead:.0%} of {sampler_seconds:.1f} s",
            f"20%: {format_target_status(overhead <= 0.2)}",
        ]


def measure_scaling():
    def simulate_trials(**options):
        return mcparity.simulate("bandit", from_priors=True, **options)

    jobs = {
        "`sample`, 100,000 draws": lambda scale: mcparity.sample("bandit", draws=25_000 * scale),
        "`fit`, 2,000 trials": lambda scale: mcparity.fit(
            "bandit", simulate_trials(size=2000 * scale)
        ),
        "`fit`, 10 subjects": lambda scale: mcparity.fit(
            "bandit", simulate_trials(subjects=10 * scale), workers=1
        ),
        "`validate`, to ESS 40,000": lambda scale: mcparity.validate(
            "normal", "adaptive", case="tutorial", tolerance=0.05 / scale**0.5
        ),
    }
    for name, job in jobs.items():
        times = [measure_median_seconds(partial(job, scale), 3) for scale in (1, 10)]
        peaks = []
        for scale in (1, 10):
            tracemalloc.start()
            job(scale)
            peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
        growth = times[1] / times[0]
        yield [name, f"{times[0]:.3f} s", f"{growth:.1f}x", f"{peaks[0]:.0f} to {peaks[1]:.0f} MB"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers-only", action="store_true", help="Omit overheads and scaling.")
    parser.add_argument("--simulations", type=int, default=10, help="Number of simuk simulations.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    print_table(["Call; peer", "Ours", "Peer", "Ratio"], [], end="")
    for name in ("normal", "bandit"):
        for cells in compare_with_nutpie(name):
            print_row(cells)
    print_row(compare_with_simuk("normal", create_normal_model(), options.simulations))
    print_row(compare_with_simuk("bandit", create_bandit_model(), options.simulations))
    print()
    if options.peers_only:
        return
    print_table(["Overhead", "Measured", "Target"], measure_overheads())
    print_table(["Job", "Time", "At ten times the size", "Peak arrays"], measure_scaling())


if __name__ == "__main__":
    main()
