"""The verdicts on released libraries' samplers. Each fail is then confirmed without mcparity.

uv run --all-extras --group benchmarks python -m benchmarks.released
"""

from importlib.metadata import version
from types import SimpleNamespace

import numpy as np

import mcparity
from benchmarks.tables import print_table
from benchmarks.zoo import released

DIM = 3
RUN_COUNT = 16
STEP_COUNT = 10_000
SAMPLERS = [
    ("emcee", "StretchMove", released.emcee_move, {}),
    ("emcee", "DESnookerMove", released.emcee_move, {"move": "DESnookerMove"}),
    ("zeus-mcmc", "EnsembleSampler", released.zeus_slice, {}),
    ("littlemcmc", "HamiltonianMC", released.littlemcmc_step, {"method": "HamiltonianMC"}),
    ("littlemcmc", "NUTS", released.littlemcmc_step, {}),
    ("pints", "HaarioBardenetACMC", released.pints_adaptive, {}),
    ("dynesty", "NestedSampler", released.dynesty_nested, {}),
]
TOLERANCES = {"dynesty": 0.15}  # Its draws are costly.


def measure_variance_ratio(sampler, options):
    """Return the sampled over the true variance ± its standard error, on a plain NumPy normal."""
    precision = np.linalg.inv(0.8 ** np.abs(np.subtract.outer(range(DIM), range(DIM))))
    target = SimpleNamespace(dim=DIM, scale=np.ones(DIM))
    target.log_density = lambda x: -0.5 * x @ precision @ x
    target.log_density_and_gradient = lambda x: (target.log_density(x), -precision @ x)
    ratios = []
    for rng in np.random.default_rng(0).spawn(RUN_COUNT):
        chain = sampler(target, rng.standard_normal(DIM), STEP_COUNT, rng, **options)
        draws = chain[STEP_COUNT // 10 :]
        ratios.append(np.mean(draws @ precision * draws))
    return f"{np.mean(ratios):.3f} ± {np.std(ratios, ddof=1) / np.sqrt(RUN_COUNT):.3f}"


def main():
    rows = []
    for library, name, sampler, options in SAMPLERS:
        settings = ",".join(f"{key}={value!r}" for key, value in options.items())
        spec = f"{sampler.__module__}:{sampler.__name__}[{settings}]"
        (run,) = mcparity.validate(
            f"gaussian[dim={DIM}]", spec, tolerance=TOLERANCES.get(library, 0.05)
        ).runs
        print(f"{library} {name}: {run.reason}", flush=True)
        ratio = ""
        if run.verdict == "fail":
            ratio = measure_variance_ratio(sampler, options)
        rows.append([f"{library} {version(library)}", f"`{name}`", run.verdict, run.cause, ratio])
    print_table(["Library", "Sampler", "Verdict", "Cause", "Variance ratio without mcparity"], rows)


if __name__ == "__main__":
    main()
