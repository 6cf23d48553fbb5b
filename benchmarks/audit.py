"""What the audit finds in the zoos, and how often it fails a correct sampler.

python -m benchmarks.audit {bugs,subtle,bias,deceptive,commands} [--first-seed N] [--runs N]
"""

import argparse
import itertools
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import mcparity
from benchmarks import commands
from benchmarks.tables import print_table
from benchmarks.zoo import subtle_bugs
from benchmarks.zoo.deceptive_samplers import DECEPTIVE_SAMPLERS
from benchmarks.zoo.single_decision_bugs import SINGLE_DECISION_BUGS

# The default cases of `audit`. The first is the quickest, and takes every second run.
DECEPTION_CASES = (("normal", "edge"), ("skewed", None), ("normal", "edge"), ("normal", "large"))
BIAS_STEPS = 4_000_000  # In each of 4 chains, and a quarter of that with gradients.


def measure_bugs(first_seed, _):
    """Print each single-decision bug's verdict, and whether its line and term are right."""
    rows = []
    for name, (sampler, source, term) in SINGLE_DECISION_BUGS.items():
        report = mcparity.audit(sampler, seed=first_seed)
        run = max(report.runs, key=lambda run: ("pass", "inconclusive", "fail").index(run.verdict))
        example = run.counterexample
        has_line = bool(example and source in example.source)
        has_term = bool(example and example.term == term)
        rows.append([name, run.verdict, has_line, has_term, "" if example else run.reason])
        print(rows[-1], file=sys.stderr, flush=True)
    print_table(["Bug", "Verdict", "Right line", "Right term", "Why not"], rows)
    print(f"{sum(row[2] and row[3] for row in rows)} of {len(rows)} have the right line and term.")


def measure_subtle_bugs(first_seed, seed_count):
    """Print on how many seeds each subtle bug fails, and gets its term and factor."""
    counts = Counter()
    seeds = range(first_seed, first_seed + (seed_count or 10))
    for seed, (bug, (_, term, factor)) in itertools.product(seeds, subtle_bugs.BUGS.items()):
        run = mcparity.audit(subtle_bugs.SPECS[bug], seed=seed).runs[-1]
        example = run.counterexample
        counts[bug, "fail"] += run.verdict == "fail"
        if example and example.term == term:
            counts[bug, "term"] += factor is None or abs(example.factor - factor) < 1e-5
        print(seed, bug, run.label, run.verdict, example and example.term, file=sys.stderr)
    rows = [[bug, len(seeds), counts[bug, "fail"], counts[bug, "term"]] for bug in subtle_bugs.BUGS]
    print_table(["Bug", "Seeds", "Fails", "Right term and factor"], rows)


def measure_biases(first_seed, _):
    """Print each subtle bug's largest error in a mean or an sd, on the audit's first case."""
    (case,) = mcparity.validate("normal", "adaptive", case="edge", tolerance=0.15).cases
    rows = []
    for bug, (sampler, *_) in subtle_bugs.BUGS.items():
        steps = BIAS_STEPS // (4 if getattr(sampler, "unconstrained", False) else 1)
        options = {"case": "edge", "draws": steps, "chains": 4, "seed": first_seed}
        posterior = mcparity.sample("normal", subtle_bugs.SPECS[bug], **options).posterior
        errors = []
        for name in ("mu", "sigma"):
            exact = case.curves[name]
            values = (posterior[name].values - exact.mean) / exact.sd
            errors += [values.mean(), values.std() - 1]
        rows.append([bug, f"{np.abs(errors).max():.4f}"])
    print_table(["Bug", "Largest error in sds, Monte Carlo error included"], rows)


def measure_false_alarms(first_seed, run_count):
    """Print the verdicts of the correct samplers that are built to deceive the audit."""
    counts = Counter()
    trials = itertools.product(range(first_seed, first_seed + 10_000), DECEPTIVE_SAMPLERS)
    for seed, sampler in itertools.islice(trials, run_count or 1000):
        model, case = DECEPTION_CASES[seed % len(DECEPTION_CASES)]
        (run,) = mcparity.audit(sampler, model, case=case, seed=seed).runs
        counts[sampler.__name__, run.verdict] += 1
        print(seed, sampler.__name__, run.label, run.verdict, run.cause, file=sys.stderr)
    verdicts = ("pass", "inconclusive", "fail")
    names = [sampler.__name__ for sampler in DECEPTIVE_SAMPLERS]
    rows = [[name, *(counts[name, verdict] for verdict in verdicts)] for name in names]
    print_table(["Sampler", *verdicts], rows)


def measure_commands(*_):
    """Print the seconds of whole processes with warm caches, beside the by-hand baseline."""
    page = (Path(__file__).parents[1] / "docs/samplers.md").read_text("utf-8")
    hmc_source = re.search(r"def my_hmc.*?unconstrained = True", page, re.DOTALL)[0]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "docs_hmc.py").write_text(f"import numpy as np\n{hmc_source}\n")
        correct_specs = [f"{commands.EXAMPLE_SAMPLER_PATH}:metropolis", "docs_hmc.py:my_hmc"]
        jobs = [("audit", spec) for spec in (*commands.BUG_SPECS, *correct_specs)]
        jobs += [("validate", spec) for spec in commands.BUG_SPECS]

        def measure_job(name, spec):
            command = commands.create_mcparity_command(f"{name} --sampler", spec)
            return commands.measure_command(command, directory, int(spec in commands.BUG_SPECS))[0]

        for job in (("audit", correct_specs[1]), jobs[-1]):  # These fill the caches.
            measure_job(*job)
        commands.measure_command(commands.BASELINE_COMMAND, directory)
        baseline_seconds, _ = commands.measure_command(commands.BASELINE_COMMAND, directory)
        rows = [["baseline", "", f"{baseline_seconds:.1f}", ""]]
        for name, spec in jobs:
            seconds = measure_job(name, spec)
            ratio = seconds / baseline_seconds
            rows.append([name, spec.split(":")[-1], f"{seconds:.1f}", f"{ratio:.2f}"])
    print_table(["Command", "Sampler", "Seconds", "Baselines"], rows)


MEASUREMENTS = {
    "bugs": measure_bugs,
    "subtle": measure_subtle_bugs,
    "bias": measure_biases,
    "deceptive": measure_false_alarms,
    "commands": measure_commands,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=MEASUREMENTS)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--runs", type=int, help="Seeds of each subtle bug, or deceptive runs.")
    arguments = parser.parse_args()
    MEASUREMENTS[arguments.measurement](arguments.first_seed, arguments.runs)
