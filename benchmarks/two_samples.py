"""False-alarm rate of `compare` on correct autocorrelated runs, and its power for a shift.

python -m benchmarks.two_samples [--pairs 1000] [--first-seed 1000]
"""

import argparse
from collections import Counter
from functools import partial

import numpy as np
from scipy.signal import lfilter

import mcparity
from benchmarks.tables import print_table
from mcparity.execution.executor import Executor


def simulate_run(rng, autocorrelation=0.4, shift=0.0, steps=1000):
    """Simulate four chains of normal, skewed, heavy-tailed, correlated and discrete quantities."""
    noise = rng.standard_normal((9, 4, 500 + steps))
    z = lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], noise)[..., 500:]
    return {
        "mu": z[0] + shift,
        "sigma": np.exp(z[1] / 2),
        "ratio": np.sinh(2 * z[2]),
        "theta": np.moveaxis(z[3:6] + z[1], 0, -1),
        "included": z[6] < -0.5,
        "rare": z[7] > 2.7,
        "count": np.floor(np.exp(1 + z[8] / 2)),
    }


def compare_simulated_runs(max_autocorrelation, shift, seed):
    rng = np.random.default_rng(seed)
    autocorrelations = rng.uniform(-0.2, max_autocorrelation, 2)
    first_run = simulate_run(rng, autocorrelations[0])
    second_run = simulate_run(rng, autocorrelations[1], shift)
    return mcparity.compare(first_run, second_run).verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    rows = []
    with Executor().open_runner(prefer_workers=True) as run_tasks:
        for max_autocorrelation, shift, divisor in ((0.9, 0.0, 1), (0.5, 0.0, 5), (0.5, 0.35, 5)):
            seeds = options.first_seed + np.arange(options.pairs // divisor)
            tasks = [
                partial(compare_simulated_runs, max_autocorrelation, shift, seed) for seed in seeds
            ]
            verdict_counts = Counter(verdict for _, verdict in run_tasks(tasks))
            counts = (verdict_counts[verdict] for verdict in ("pass", "inconclusive", "fail"))
            rows.append([f"-0.2 to {max_autocorrelation}", shift, len(seeds), *counts])
    print_table(["Autocorrelation", "Shift (sd)", "Pairs", "Pass", "Inconclusive", "Fail"], rows)


if __name__ == "__main__":
    main()
