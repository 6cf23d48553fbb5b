"""Our samplers against the fastest peer, on every default case, and the speed of each back end.

python -m benchmarks.peers [--out DIR] [--strongest-only | --back-ends-only] [--model NAME]...
    [--case NAME]... [--back-end NAME]... [--seconds S] [--repeats N]
"""

import argparse
from pathlib import Path

import mcparity
from benchmarks.strongest_peer import enable_compilation_cache, tune_random_walk
from benchmarks.tables import format_target_status, print_row, print_table
from mcparity.inputs.cases import resolve_cases
from mcparity.samplers.registry import BUILT_IN, NATIVE_SAMPLERS

BACK_ENDS = [name for name in BUILT_IN if name not in NATIVE_SAMPLERS]


def measure_case(case, samplers, options, suffix=""):
    settings = {"seconds": options.seconds, "repeats": options.repeats, "progress": False}
    report = mcparity.bench(case.model_name, samplers, case=case.name, plots=False, **settings)
    report.write(options.out / f"{case.model_name}-{case.name}{suffix}")
    return report.runs


def print_strongest_peer(options):
    header = ["Case", "Fastest peer", "Its ESS/s", "`independence`", "Ratio", "`adaptive`", "Ratio"]
    print_table(header, [], end="")
    for case in resolve_cases(options.model, options.case):
        samplers = ["independence", "adaptive", tune_random_walk(case)]
        independence, adaptive, peer = measure_case(case, samplers, options)
        targets = (10, 2) if case.name == "tutorial" else (3, 0)
        cells = [case.label, peer.sampler, format_rate(peer)]
        for run, target in zip((independence, adaptive), targets, strict=True):
            ratio = run.ess_per_second / peer.ess_per_second
            ratio_cell = f"{ratio:.1f}x"
            if target:
                ratio_cell += f" ({target}x: {format_target_status(ratio >= target)})"
            cells += [format_rate(run), ratio_cell]
        print_row(cells)
    print()


def print_back_ends(options):
    cases = resolve_cases(options.model, ["tutorial"])
    print_table(["Back end", *options.model], [], end="")
    for name in options.back_end or BACK_ENDS:
        runs = [measure_case(case, [name], options, f"-{name}")[0] for case in cases]
        print_row([f"`{name}`", *map(format_rate, runs)])


def format_rate(run):
    if not run.timings:
        return run.verdict
    cell = f"{run.ess_per_second:,.0f}"
    if run.tolerance > 0.05:
        cell += " *"
    return cell


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("reports/peers"))
    parser.add_argument("--model", action="append", choices=["normal", "bandit"])
    parser.add_argument("--case", action="append")
    parser.add_argument("--back-end", action="append", choices=BACK_ENDS)
    parser.add_argument("--seconds", type=float, default=2.0, help="Duration of each timed run.")
    parser.add_argument("--repeats", type=int, default=3)
    selection = parser.add_mutually_exclusive_group()
    selection.add_argument("--strongest-only", action="store_true")
    selection.add_argument("--back-ends-only", action="store_true")
    options = parser.parse_args()
    options.model = options.model or ["normal", "bandit"]
    enable_compilation_cache()
    if not options.back_ends_only:
        print_strongest_peer(options)
    if not options.strongest_only:
        print_back_ends(options)


if __name__ == "__main__":
    main()
