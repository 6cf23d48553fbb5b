"""How often `fit --group --against` ranks the true model first, among the bandit and its rivals.

python -m benchmarks.rivals [--studies 20]
"""

import argparse
import sys
from collections import Counter
from functools import partial
from statistics import median

import mcparity
from benchmarks.tables import format_target_status, print_table
from mcparity.execution.executor import Executor

SUBJECT_COUNT = 12
TRIAL_COUNT = 120
PAYOFFS = "bernoulli(0.8,1,-1) bernoulli(0.2,1,-1) switch(20)"
DEFAULT_PARAMETERS = {"learning_rate": 0.3, "inverse_temperature": 2.0}
EFFECTS = {
    "bandit[learning_rates=2]": {"learning_rate_gain": 0.7, "learning_rate_loss": 0.1},
    "bandit[stickiness=free]": {"stickiness": 1.0},
    "bandit[bias=free]": {"bias": 1.0},
    "bandit[initial_value=free]": {"initial_value": 3.0},
}


def run_study(true_model, seed):
    data = mcparity.simulate(
        "bandit[group=true]",
        DEFAULT_PARAMETERS | EFFECTS[true_model],
        subjects=SUBJECT_COUNT,
        size=TRIAL_COUNT,
        payoffs=PAYOFFS,
        seed=seed,
    )
    fit = mcparity.fit("bandit", data, group=True, against=list(EFFECTS), seed=seed, workers=1)
    best, second, *_ = fit.ranking
    print(true_model, seed, best.model, fit.verdict, file=sys.stderr)
    return true_model, best.model, -second.elpd_diff, fit.passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=20)
    seeds = range(1000, 1000 + parser.parse_args().studies)
    with Executor().open_runner(prefer_workers=True) as run_tasks:
        tasks = [partial(run_study, model, seed) for seed in seeds for model in EFFECTS]
        results = [result for _, result in run_tasks(tasks)]
    rows = []
    for model, effect in EFFECTS.items():
        model_results = [result for result in results if result[0] == model]
        _, best_models, elpd_margins, converged = zip(*model_results, strict=True)
        wins = Counter(best_models)[model]
        values = ", ".join(f"{value:g}" for value in effect.values())
        rate_cell = (
            f"{wins} of {len(seeds)} (90%: {format_target_status(wins >= 0.9 * len(seeds))})"
        )
        rows.append(
            [f"`{model}`", values, rate_cell, f"{median(elpd_margins):.0f}", sum(converged)]
        )
    print_table(["True model", "Effect", "Ranked first", "Median lead", "All five converged"], rows)


if __name__ == "__main__":
    main()
