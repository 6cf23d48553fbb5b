"""Detection rate, cost and false-alarm rate of `geweke` on Gibbs samplers.

python -m benchmarks.gibbs [--seeds 10] [--right-seeds 125] [--first-seed 1000]
"""

import argparse
import time
from collections import Counter
from functools import partial
from statistics import median

import mcparity
from benchmarks.tables import format_proportion, print_table
from benchmarks.zoo.gibbs.catalog import CORRECT_KERNELS, FAULTY_KERNELS
from mcparity.execution.executor import Executor


def run_geweke_test(name, seed):
    start = time.process_time()
    report = mcparity.geweke(*(CORRECT_KERNELS | FAULTY_KERNELS)[name], seed=seed)
    if report.verdict == "fail" and name in CORRECT_KERNELS:
        print(f"{name}, seed {seed}: {report.reason}", flush=True)
    return name, report.verdict, report.replicates, time.process_time() - start


def print_results(results):
    rows = []
    for name in dict.fromkeys(result[0] for result in results):
        kernel_results = [result for result in results if result[0] == name]
        _, verdicts, replicates, seconds = zip(*kernel_results, strict=True)
        counts = (Counter(verdicts)[verdict] for verdict in ("pass", "inconclusive", "fail"))
        rows.append([name, *counts, f"{median(replicates):,.0f}", f"{median(seconds):.1f}"])
    print_table(["Sampler", "Pass", "Inconclusive", "Fail", "Replicates", "CPU seconds"], rows)
    fail_count = sum(result[1] == "fail" for result in results)
    print(f"Failed: {format_proportion(fail_count, len(results))}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--right-seeds", type=int, default=125)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    with Executor(options.workers).open_runner(prefer_workers=True) as run_tasks:
        for kernels, seed_count in (
            (FAULTY_KERNELS, options.seeds),
            (CORRECT_KERNELS, options.right_seeds),
        ):
            seeds = range(options.first_seed, options.first_seed + seed_count)
            tasks = [partial(run_geweke_test, name, seed) for name in kernels for seed in seeds]
            results = dict(run_tasks(tasks))
            if results:
                print_results([results[index] for index in sorted(results)])


if __name__ == "__main__":
    main()
