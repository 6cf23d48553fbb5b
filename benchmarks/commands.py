"""Wall time and peak memory of whole commands, against the baseline script in the same run.

python -m benchmarks.commands [--trials FILE]
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.tables import format_target_status, print_table

BASELINE_COMMAND = [sys.executable, str(Path(__file__).with_name("baseline.py"))]
ZOO_DIRECTORY = Path(__file__).with_name("zoo")
EXAMPLE_SAMPLER_PATH = Path(__file__).parents[1] / "examples/my_sampler.py"
BUG_SPECS = [f"{EXAMPLE_SAMPLER_PATH}:forgets_rejections"]
BUG_SPECS += [
    f"{ZOO_DIRECTORY}/plain_bugs.py:{name}"
    for name in ("halved_ratio", "clips_to_bounds", "no_hastings_term")
]
GROUP_ARGUMENTS = "--size 150 --set learning_rate=0.3 --set inverse_temperature=4 "
GROUP_ARGUMENTS += "--payoffs bernoulli(0.8),bernoulli(0.2),switch(25)"


def measure_command(command, directory, expected_exit_code=0):
    """Return the seconds of `command`, and the peak RSS of its process tree in GB.

    `directory` is the working directory, and holds the caches.
    """
    caches = {
        "MCPARITY_CACHE": f"{directory}/references",
        "NUMBA_CACHE_DIR": f"{directory}/numba",
        "PYTENSOR_FLAGS": f"base_compiledir={directory}/pytensor",
    }
    start = time.perf_counter()
    peak_bytes = 0
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(
            command, cwd=directory, env=os.environ | caches, stdout=log, stderr=log
        )
        while True:
            with contextlib.suppress(psutil.Error):
                processes = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in processes))
            with contextlib.suppress(psutil.TimeoutExpired):
                exit_code = process.wait(0.2)
                break
        if exit_code != expected_exit_code:
            log.seek(0)
            sys.exit(f"{command} ended with code {exit_code}:\n{log.read().decode()[-2000:]}")
    return time.perf_counter() - start, peak_bytes / 1e9


def create_mcparity_command(arguments, *unsplit_arguments):
    """Return the argv for the space-separated `arguments`, followed by `unsplit_arguments`."""
    return [sys.executable, "-m", "mcparity", *arguments.split(), *unsplit_arguments]


def list_repeated_commands(trials_path):
    """Return (label, command, limit) tuples. A limit is a multiple of the baseline's time."""
    single_run = "validate --model bandit --case tutorial --sampler adaptive --no-plots"
    commands = [
        ("baseline, repeated", BASELINE_COMMAND, None),
        ("`validate`, one run, `--no-plots`", create_mcparity_command(single_run), 1 / 3),
        ("`validate`, repeated", create_mcparity_command("validate"), 3),
        (
            "The docs' Metropolis passes",
            create_mcparity_command("validate --sampler", f"{EXAMPLE_SAMPLER_PATH}:metropolis"),
            2.5,
        ),
    ]
    for spec in BUG_SPECS:
        label = f"`{spec.split(':')[-1]}` fails"
        commands.append((label, create_mcparity_command("validate --sampler", spec), 1))
    commands += [
        ("`fit`, 20 subjects", create_mcparity_command("fit bandit", trials_path), 1 / 2),
        (
            "`fit --group`, 20 subjects, with its report",
            create_mcparity_command("fit bandit --group --out g", trials_path),
            1,
        ),
        ("`animate`", create_mcparity_command("animate --out a.gif"), 3),
        ("`--help`", create_mcparity_command("--help"), None),
    ]
    return commands


def measure_cold_commands(baseline_directory, directory):
    """Return the table rows of the baseline and of `validate`, with empty caches."""
    baseline_seconds, baseline_peak = measure_command(BASELINE_COMMAND, baseline_directory)
    seconds, peak = measure_command(create_mcparity_command("validate"), directory)
    return [
        format_row("baseline, empty caches", baseline_seconds, baseline_peak),
        format_row("`validate`, empty caches", seconds, peak, seconds / baseline_seconds, 6),
    ]


def measure_repeated_commands(commands, repeats, baseline_directory, directory):
    """Return a table row per command, over interleaved repeats. The first is the baseline."""
    for _, command, _ in commands:
        if "fit" in command:  # Its first run compiles kernels that `validate` does not use.
            measure_command(command, directory)
    measurements = {label: [] for label, _, _ in commands}
    for _ in range(repeats):
        for label, command, _ in commands:
            if command is BASELINE_COMMAND:
                measurement = measure_command(command, baseline_directory)
            else:
                expected_exit_code = int(command[-1] in BUG_SPECS)
                measurement = measure_command(command, directory, expected_exit_code)
            measurements[label].append(measurement)
    times = [median(seconds for seconds, _ in runs) for runs in measurements.values()]
    rows = []
    for (label, _, limit), seconds in zip(commands, times, strict=True):
        _, peak = measurements[label][0]
        rows.append(format_row(label, seconds, peak, seconds / times[0], limit))
    return rows


def measure_large_inputs(directory):
    """Return the table rows for models with many parameters and for large data sets."""
    rows = []
    path = f"{ZOO_DIRECTORY}/many_parameters.py"
    for name, model in (("a PyMC model", "pymc_model"), ("a `Density`", "density")):
        arguments = ["--model", f"{path}:{model}", "--sampler", f"{path}:exact"]
        measurement = measure_command(create_mcparity_command("validate", *arguments), directory)
        rows.append(format_row(f"Exact draws on 200 parameters, {name}", *measurement))
    for name, model, options in (
        ("100 subjects", "bandit", "--from-priors --subjects 100"),
        ("1,000 subjects", "bandit", "--from-priors --subjects 1000"),
        ("100,000 measurements", "normal", "--size 100000"),
        ("1,000,000 measurements", "normal", "--size 1000000"),
    ):
        simulate_command = create_mcparity_command(f"simulate {model} {options} --out big.csv")
        measure_command(simulate_command, directory)
        fit_command = create_mcparity_command(f"fit {model} big.csv --json")
        rows.append(format_row(f"`fit`, {name}", *measure_command(fit_command, directory)))
    for subject_count in (100, 1000):
        options = f"--subjects {subject_count} {GROUP_ARGUMENTS} --out big.csv"
        simulate_command = create_mcparity_command(f"simulate bandit[group=true] {options}")
        measure_command(simulate_command, directory)
        fit_command = create_mcparity_command("fit bandit big.csv --group --out g")
        label = f"`fit --group`, {subject_count:,} subjects of 150 trials"
        rows.append(format_row(label, *measure_command(fit_command, directory)))
    return rows


def format_row(label, seconds, peak, ratio=None, limit=None):
    cells = [label, f"{seconds:.2f}", f"{peak:.2f}"]
    if limit is None:
        return [*cells, "", ""]
    return [*cells, f"{ratio:.2f}", f"at most {limit:.2g}: {format_target_status(ratio <= limit)}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=Path, help="20 subjects to fit. Default: simulated ones.")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    trials_path = str(options.trials.resolve()) if options.trials else "twenty.csv"
    commands = list_repeated_commands(trials_path)
    with (
        tempfile.TemporaryDirectory() as baseline_directory,
        tempfile.TemporaryDirectory() as directory,
    ):
        rows = measure_cold_commands(baseline_directory, directory)
        arguments = "simulate bandit --subjects 20 --size 100 --out twenty.csv"
        measure_command(create_mcparity_command(arguments), directory)
        rows += measure_repeated_commands(commands, options.repeats, baseline_directory, directory)
        rows += measure_large_inputs(directory)
    print_table(["Command", "Seconds", "Peak GB", "Baselines", "Target"], rows)


if __name__ == "__main__":
    main()
