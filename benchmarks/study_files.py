"""Count how often `fit` misreads or refuses simulated study files, following its advice once."""

import argparse
import re
import shlex
import sys
from collections import Counter

import numpy as np

import mcparity
from benchmarks.study_layouts import HARMLESS, STRUCTURES, simulate_file
from benchmarks.tables import format_proportion, print_table

EXPLICIT_COLUMNS = {"offered": "first,second", "option": "choice", "block": "block"}
RESULTS = (
    "Right unaided",
    "Right as advised",
    "Advice failed",
    "Misread, noted",
    "Misread, silent",
)


def parse_advice(message):
    """Return the keyword arguments of `fit` for the first options that `message` advises."""
    arguments = {"columns": {}, "recode": {}}
    match = re.search(r"Pass ((?:--\w+ (?:'[^']*'|\"'\"|[^\s'])+ )+)", message)
    words = shlex.split(match[1]) if match else []
    for flag, pair in zip(words[::2], words[1::2], strict=True):
        key, value = pair.split("=", 1)
        if flag == "--column":
            arguments["columns"][key] = value
        else:
            arguments["recode"][key] = float(value)
    return arguments


def fit_table(table, model="bandit", **arguments):
    return mcparity.fit(model, table, method="map", progress=False, **arguments)


def has_same_estimates(fit, expected_fit):
    estimates = fit.table.estimate
    expected = expected_fit.table.estimate
    return len(estimates) == len(expected) and np.allclose(estimates, expected, 2e-3, 1e-4, True)


def classify_study(study):
    """Return one of `RESULTS`, the output that led to it, and a misread's error in sds."""
    expected_fit = fit_table(study.explicit_table, study.explicit_model, columns=EXPLICIT_COLUMNS)
    try:
        fit = fit_table(study.table)
    except mcparity.InputError as error:
        message = str(error)
    else:
        if has_same_estimates(fit, expected_fit):
            return "Right unaided", " ".join(fit.notes[1:]), 0.0
        distance = np.inf
        if len(fit.table) == len(expected_fit.table):
            differences = fit.table.estimate - expected_fit.table.estimate
            distance = (differences.abs() / expected_fit.table.sd).max()
        is_noted = any("about as well" in note for note in fit.notes)
        return RESULTS[3 if is_noted else 4], " ".join(fit.notes), distance
    try:
        if has_same_estimates(fit_table(study.table, **parse_advice(message)), expected_fit):
            return "Right as advised", message, 0.0
    except (mcparity.InputError, ValueError) as error:
        message += f" Then: {error}"
    return "Advice failed", message, 0.0


def count_results(name, simulate_structure, seeds, distances):
    counts = Counter()
    for seed in seeds:
        study = simulate_file(simulate_structure, [seed, *name.encode()])
        result, output, distance = classify_study(study)
        counts[result] += 1
        counts["Noted"] += result == "Right unaided" and "about as well" in output
        if result in RESULTS[3:]:
            distances.append(distance)
        if result in RESULTS[2:]:
            print(f"{name}, seed {seed}: {result} ({distance:.1f} sd). {output}", file=sys.stderr)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=40, help="For each structure.")
    parser.add_argument("--first-seed", type=int, default=5000)
    arguments = parser.parse_args()
    distances = []
    counts = {}
    for name, simulate_structure in (STRUCTURES | HARMLESS).items():
        file_count = arguments.files * (4 if name in HARMLESS else 1)
        seeds = range(arguments.first_seed, arguments.first_seed + file_count)
        counts[name] = count_results(name, simulate_structure, seeds, distances)
    rows = [[name, *(count[result] for result in RESULTS)] for name, count in counts.items()]
    print_table(["File", *RESULTS], rows)
    total = sum(counts.values(), Counter())
    harmless = sum((counts[name] for name in HARMLESS), Counter())
    file_count = sum(total[result] for result in RESULTS)
    harmless_count = sum(harmless[result] for result in RESULTS)
    refused_count = harmless["Right as advised"] + harmless["Advice failed"]
    print("Misread:", format_proportion(len(distances), file_count))
    print("Misread with no note:", format_proportion(total["Misread, silent"], file_count))
    print("Misread by over 1 sd:", format_proportion(np.sum(np.array(distances) > 1), file_count))
    print("Advice failed:", format_proportion(total["Advice failed"], file_count))
    print("Harmless files refused:", format_proportion(refused_count, harmless_count))
    print("Harmless files with a note:", format_proportion(harmless["Noted"], harmless_count))


if __name__ == "__main__":
    main()
