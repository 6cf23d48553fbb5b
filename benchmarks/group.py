"""The group bandit: `hmc` beside BlackJAX and CmdStan in one run, and its cost as subjects grow.

python -m benchmarks.group [--trials FILE] [--peer HMC|NUTS|CmdStan]... [--seconds S]

FILE has two arms, one block, and as many trials for every subject. By default it is simulated.
"""

import argparse
import timeit
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numba
import numpy as np

import mcparity
from benchmarks import strongest_peer
from benchmarks.tables import format_target_status, print_row, print_table
from mcparity.inputs.cases import resolve_single_case
from mcparity.inputs.samplers import resolve_single_sampler
from mcparity.models.catalog import get_family
from mcparity.reporting.numbers import format_integer
from mcparity.samplers.adapters.stan import read_elapsed_seconds
from mcparity.samplers.adapters.stan_programs import compile_program, suppress_logging
from mcparity.samplers.protocol import Problem
from mcparity.samplers.runner import ChainRunner
from mcparity.studies.readers.data_source import DataSource
from mcparity.validation.statistics.convergence import compute_min_ess

SPEC = "bandit[group=true,priors=hbayesdm]"
PEERS = ("HMC", "NUTS", "CmdStan")


def compute_ess_per_second(draws, seconds):
    """Return the minimum bulk or tail ESS per second of `draws[chain, draw, dim]`."""
    return min(map(compute_min_ess, np.moveaxis(draws, -1, 0))) / seconds


def time_sampler(case, sampler, seconds):
    """Return ESS per second over about `seconds`, including warm-up and excluding compilation."""
    adapter = resolve_single_sampler(sampler)
    runner = ChainRunner(Problem.from_model(case.model), adapter, np.random.default_rng(1))
    runner.extend_chains(128)
    runner.extend_chains(max(128, round(128 * seconds / runner.cost.sampling_seconds)))
    return compute_ess_per_second(runner.get_draws().values, runner.cost.seconds)


def time_cmdstan(model):
    """Return CmdStan's ESS per second with its defaults on all cores, by its reported time."""
    shape = (len(model.subjects), -1)
    data = model.data
    choices = data["choices"].reshape(shape) + 1
    outcomes = data["outcomes"].reshape(shape)
    stan_data = {"S": len(choices), "T": choices.shape[1], "choices": choices, "outcomes": outcomes}
    source = Path(__file__).with_name("group_peer.stan")
    program = compile_program(source.read_text(), source.name)
    with TemporaryDirectory() as output_directory, suppress_logging():
        fit = program.sample(
            stan_data,
            chains=4,
            parallel_chains=numba.config.NUMBA_NUM_THREADS,
            seed=1,
            output_dir=output_directory,
            show_progress=False,
        )
        seconds = read_elapsed_seconds(Path(output_directory))
        return compute_ess_per_second(fit.draws()[..., -len(model.names) :].swapaxes(0, 1), seconds)


def print_gradient_costs():
    rows = []
    for subjects in (10, 100, 1000):
        data = mcparity.simulate("bandit[group=true]", subjects=subjects, size=150)
        bandit = get_family("bandit")
        options = {"group": True}
        subject_data = DataSource(data).read_subjects(bandit, options)[1].data
        model = bandit.build_group(subject_data, options)
        call = partial(model.get_density().with_gradient, model.draw_approximate_points(16))
        seconds = min(timeit.repeat(call, number=10_000 // subjects, repeat=3)) * subjects / 160_000
        rows.append(
            [
                format_integer(subjects),
                f"{seconds * 1e6:.1f}",
                f"{seconds * 1e9 / model.observation_count:.2f}",
            ]
        )
    print_table(["Subjects of 150 trials", "µs a gradient", "ns a trial"], rows)


def print_peer_row(name, peer_rate, our_rate, target):
    ratio = our_rate / peer_rate
    verdict = f"{ratio:,.1f}x ({target}x: {format_target_status(ratio > target)})"
    print_row([name, format_integer(peer_rate), verdict])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials")
    parser.add_argument("--peer", action="append", choices=PEERS)
    parser.add_argument("--seconds", type=float, default=4.0, help="Run time of hmc and BlackJAX.")
    options = parser.parse_args()
    strongest_peer.enable_compilation_cache()
    data = options.trials or mcparity.simulate(SPEC, subjects=20, size=100)
    case = resolve_single_case(SPEC, None, DataSource(data))
    # The peers' starts and metric come from a long `hmc` run, which is not timed.
    run = ChainRunner(
        Problem.from_model(case.model), resolve_single_sampler("hmc"), np.random.default_rng(0)
    ).extend_chains(500)
    strongest_peer.register_case(case, run.get_draws(0.2).flat_points)
    # The approximation is cached on the model, and is part of our warm-up.
    del vars(case.model)["approximation"]
    our_rate = time_sampler(case, "hmc", options.seconds)
    print_table(["Sampler", "ESS/s", "Ratio"], [["`hmc`", format_integer(our_rate), ""]], end="")
    for kind in options.peer or PEERS:
        if kind == "CmdStan":
            print_peer_row(kind, time_cmdstan(case.model), our_rate, 100)
        else:
            peer = strongest_peer.tune_hamiltonian(case, kind, chains_per_core=4)
            print_peer_row(peer.__name__, time_sampler(case, peer, options.seconds), our_rate, 10)
    print()
    print_gradient_costs()


if __name__ == "__main__":
    main()
