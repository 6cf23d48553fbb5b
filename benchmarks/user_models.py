"""A verdict for `hmc` on users' PyMC models, beside a default `pm.sample`, as whole processes.

python -m benchmarks.user_models [--only TEXT]
"""

import argparse
import sys
import tempfile

from benchmarks.commands import create_mcparity_command, measure_command
from benchmarks.tables import format_target_status, print_row, print_table
from benchmarks.zoo import user_models

# The targets, as multiples of the time of a repeated `pm.sample` run.
MAX_FIRST_RUN_RATIO = 3.0
MAX_REPEATED_RUN_RATIO = 1.5
CACHE_WARMUP_SOURCE = """
import pymc as pm
with pm.Model() as model:
    pm.Normal("y", pm.Normal("mu", shape=2), pm.HalfNormal("sd"), observed=[[0, 1], [2, 3], [1, 1]])
"""


def measure_model(model, peer_directory, directory):
    """Return the table row of `model`: the first and the repeated run of each side."""
    name = model.__name__
    label = f"`{name}`"
    if model in user_models.HELD_OUT_MODELS:
        label += " †"
    peer_command = [sys.executable, user_models.__file__, name]
    cold_peer_seconds, _ = measure_command(peer_command, peer_directory)
    peer_seconds, _ = measure_command(peer_command, peer_directory)
    cells = [label, f"{cold_peer_seconds:.1f}", f"{peer_seconds:.1f}"]
    spec = f"{user_models.__file__}:{name}"
    command = create_mcparity_command("validate --sampler hmc --model", spec)
    for limit in (MAX_FIRST_RUN_RATIO, MAX_REPEATED_RUN_RATIO):
        seconds, _ = measure_command(command, directory)
        status = format_target_status(seconds <= limit * peer_seconds)
        cells += [f"{seconds:.1f}", f"{seconds / peer_seconds:.2f}: {status}"]
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="Only models with this text in their name.")
    options = parser.parse_args()
    header = ["Model", "`pm.sample`, first", "Repeated", "First verdict", "Ratio", "Repeated"]
    with (
        tempfile.TemporaryDirectory() as peer_directory,
        tempfile.TemporaryDirectory() as directory,
    ):
        # Each side has separate caches, which are warmed with one unrelated model.
        peer_source = f"{CACHE_WARMUP_SOURCE}    pm.sample(chains=1)"
        measure_command([sys.executable, "-c", peer_source], peer_directory)
        source = f"{CACHE_WARMUP_SOURCE}import mcparity; mcparity.validate(model, 'hmc')"
        measure_command([sys.executable, "-c", source], directory)
        print_table([*header, "Ratio"], [], end="")
        for model in (*user_models.TUNING_MODELS, *user_models.HELD_OUT_MODELS):
            if options.only in model.__name__:
                print_row(measure_model(model, peer_directory, directory))


if __name__ == "__main__":
    main()
