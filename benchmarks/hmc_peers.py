"""`hmc` against BlackJAX's HMC and NUTS and against nutpie, each tuned, in one run.

python -m benchmarks.hmc_peers [--model SPEC]... [--peer HMC|NUTS|nutpie]... [--seconds S]
    [--repeats N]
"""

import argparse
from statistics import geometric_mean

import mcparity
from benchmarks.jax_densities import DENSITY_FACTORIES
from benchmarks.strongest_peer import enable_compilation_cache, tune_hamiltonian
from benchmarks.tables import format_target_status, print_row, print_table
from mcparity.inputs.cases import resolve_single_case
from mcparity.reporting.numbers import format_integer

PEER_NAMES = {"HMC": "BlackJAX's HMC", "NUTS": "BlackJAX's NUTS", "nutpie": "nutpie"}
# Gradient calls until b^2 < 0.01, as stored in sampler-benchmarks by the authors of MAMS.
PUBLISHED_GRADIENT_COUNTS = {
    "scaled": (16_864, 2_304),
    "banana": (9_789, 14_304),
    "rosenbrock": (180_251, 94_707),
    "bimodal": (248_728, 193_336),
}


def get_ess_per_second(run):
    return run.ess_per_second if run.timings else 0.0


def format_cell(run):
    if not run.timings:
        return run.verdict
    cell = format_integer(run.ess_per_second)
    if run.tolerance > 0.05:
        cell += " *"
    return cell


def measure_target(spec, peer_kinds, options):
    """Return the run of `hmc`, then one for each of `peer_kinds`. nutpie, if any, is the last."""
    case = resolve_single_case(spec, None)
    samplers = ["hmc", *(tune_hamiltonian(case, kind) for kind in peer_kinds if kind != "nutpie")]
    if "nutpie" in peer_kinds:
        samplers += ["nutpie", "nutpie[adaptation=low_rank]"]
    settings = {"seconds": options.seconds, "repeats": options.repeats, "progress": False}
    runs = list(mcparity.bench(spec, samplers, ess=1e9, plots=False, **settings).runs)
    if "nutpie" in peer_kinds:
        runs[-2:] = [max(runs[-2:], key=get_ess_per_second)]
    return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=DENSITY_FACTORIES)
    parser.add_argument("--peer", action="append", choices=PEER_NAMES)
    parser.add_argument("--seconds", type=float, default=2.0, help="Duration of each timed run.")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    enable_compilation_cache()
    peer_kinds = [kind for kind in PEER_NAMES if kind in (options.peer or PEER_NAMES)]
    names = ["`hmc`", *(PEER_NAMES[kind] for kind in peer_kinds)]
    print_table(["Target", *names, "Ratio to the fastest"], [], end="")
    ratios = []
    bias_rows = []
    for spec in options.model or DENSITY_FACTORIES:
        runs = measure_target(spec, peer_kinds, options)
        max_peer_rate = max(map(get_ess_per_second, runs[1:]))
        ratio = "-"
        if max_peer_rate and get_ess_per_second(runs[0]):
            ratios.append(get_ess_per_second(runs[0]) / max_peer_rate)
            ratio = f"{ratios[-1]:.1f}x"
        print_row([f"`{spec}`", *map(format_cell, runs), ratio])
        if spec in PUBLISHED_GRADIENT_COUNTS:
            gradient_counts = [run.gradients_to_low_bias for run in runs]
            bias_rows.append(
                [
                    f"`{spec}`",
                    *map(format_integer, (*gradient_counts, *PUBLISHED_GRADIENT_COUNTS[spec])),
                ]
            )
    if ratios:
        mean = geometric_mean(ratios)
        print(f"\nThe geometric mean is {mean:.1f}x (2x: {format_target_status(mean >= 2)}).")
        lowest = min(ratios)
        print(f"The lowest ratio is {lowest:.1f}x (1x: {format_target_status(lowest >= 1)}).\n")
    print_table(["Target", *names, "Published NUTS", "Published MAMS"], bias_rows)


if __name__ == "__main__":
    main()
