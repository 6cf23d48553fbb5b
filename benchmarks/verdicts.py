"""The verdict's detection rate on faulty samplers, and its false-alarm rate on correct ones.

python -m benchmarks.verdicts [--zoo NAME]... [--seeds 10] [--first-seed 1000]
"""

import argparse
import sys
import time
from collections import Counter
from functools import partial

import numpy as np

import mcparity
from benchmarks.tables import format_proportion, print_table
from benchmarks.zoo import own_posteriors, rules, trials
from benchmarks.zoo.families import catalog as families
from benchmarks.zoo.wrong_models import FAULTY_MODELS
from benchmarks.zoo.wrong_samplers import FAULTY_SAMPLERS
from mcparity.execution.executor import Executor
from mcparity.samplers.registry import NATIVE_SAMPLERS

KERNEL_FAULT_CAUSES = {"drift", "bias", "copies", "frozen", "stale"}
VERDICTS = ("pass", "skipped", "inconclusive", "fail")
RULE_SEED_COUNT = 3  # Number of seeds on which the baseline rules also check correct samplers.
FAULTY_ZOOS = {
    "walks": [
        *(sampler.__name__ for sampler in FAULTY_SAMPLERS),
        trials.KEPT_BURN_IN,
        *FAULTY_MODELS,
        *own_posteriors.FAULTY_ENTRIES,
    ],
    "families": list(families.FAULTY_SPECS),
    "later": list(families.HELD_OUT_FAULTY_SPECS),
}
CORRECT_ZOOS = {
    "built-in": NATIVE_SAMPLERS,
    "awkward": [
        *(sampler.__name__ for sampler in trials.CORRECT_SAMPLERS),
        *own_posteriors.CORRECT_ENTRIES,
    ],
    "correct-families": list(families.CORRECT_SPECS),
}


def collect_results(run_tasks, task, names, seeds):
    """Return each name's results on all `seeds`. Progress is printed, because a zoo is slow."""
    results = {}
    for index, calls in run_tasks([partial(run_seeds, task, name, seeds) for name in names]):
        results[index] = calls
        outcome_counts = Counter(run[:2] for runs, _ in calls for run in runs)
        print(names[index], dict(outcome_counts), file=sys.stderr)
    return {name: results[index] for index, name in enumerate(names)}


def run_seeds(task, name, seeds):
    return [task(name, seed) for seed in seeds]


def print_detection_rates(results):
    rows = []
    total_detections = 0
    total_fails = 0
    all_rejections = []
    for name, calls in results.items():
        detection_count = 0
        for runs, _ in calls:
            detection_count += any(verdict in ("fail", "inconclusive") for verdict, _ in runs)
        fail_count = sum(runs[-1][0] == "fail" for runs, _ in calls)
        cause_counts = Counter(runs[-1][1] for runs, _ in calls)
        modal_cause = cause_counts.most_common(1)[0][0]
        rejections = [rule_rejections for _, rule_rejections in calls]
        rows.append([name, detection_count, fail_count, modal_cause, *np.sum(rejections, axis=0)])
        total_detections += detection_count
        total_fails += fail_count
        all_rejections += rejections
    print_table(["Bug", "Not exit 0", "Fail", "Usual cause", *rules.RULE_NAMES], rows)
    totals = [("mcparity: not exit 0", total_detections), ("mcparity: fail", total_fails)]
    totals += zip(rules.RULE_NAMES, np.sum(all_rejections, axis=0), strict=True)
    total_rows = [[name, format_proportion(count, len(all_rejections))] for name, count in totals]
    print_table(["Rule", "Calls caught"], total_rows)


def print_false_alarm_rates(results):
    rows = []
    all_runs = []
    all_rejections = []
    for name, calls in results.items():
        runs = []
        for call_runs, rejections in calls:
            runs += call_runs
            all_rejections += rejections
        verdict_counts = Counter(run[0] for run in runs)
        fault_count = sum(run[1] in KERNEL_FAULT_CAUSES for run in runs)
        counts = [verdict_counts[verdict] for verdict in VERDICTS]
        rows.append([name, len(runs), *counts, fault_count])
        all_runs += runs
    print_table(
        ["Sampler", "Runs", *map(str.title, VERDICTS), "Kernel reported as incorrect"], rows
    )
    total_faults = sum(run[1] in KERNEL_FAULT_CAUSES for run in all_runs)
    failed_runs = [run for run in all_runs if run[0] == "fail"]
    totals = [
        ["mcparity: kernel reported as incorrect", format_proportion(total_faults, len(all_runs))],
        ["mcparity: any fail", format_proportion(len(failed_runs), len(all_runs))],
    ]
    for name, count in zip(rules.RULE_NAMES, np.sum(all_rejections, axis=0), strict=True):
        totals.append([name, format_proportion(count, len(all_rejections))])
    print_table(["Rule", "Correct runs rejected"], totals)
    for (_, cause, model, case), count in Counter(failed_runs).items():
        print(f"{count} failed: {cause} on {model} / {case}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--zoo", action="append", choices=[*FAULTY_ZOOS, *CORRECT_ZOOS], help="By default, all."
    )
    parser.add_argument("--only", default="", help="Only entries with this text in their name.")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    mcparity.validate()  # Caches the references before the workers start.
    with Executor(options.workers).open_runner(prefer_workers=True) as run_tasks:
        for zoo in options.zoo or [*FAULTY_ZOOS, *CORRECT_ZOOS]:
            start = time.perf_counter()
            names = [name for name in (FAULTY_ZOOS | CORRECT_ZOOS)[zoo] if options.only in name]
            if zoo in FAULTY_ZOOS:
                print_detection_rates(
                    collect_results(run_tasks, trials.run_faulty_trial, names, seeds)
                )
            else:
                task = partial(trials.run_correct_trial, rule_seeds=seeds[:RULE_SEED_COUNT])
                print_false_alarm_rates(collect_results(run_tasks, task, names, seeds))
            print(f"{zoo}: {(time.perf_counter() - start) / 60:.0f} minutes\n", flush=True)


if __name__ == "__main__":
    main()
