"""Released libraries' samplers, each as the function that its user would write for mcparity.

Nothing here imports mcparity, so the same functions can confirm a fail without it.
"""

import numpy as np

WALKER_COUNT = 32
WARMUP_STEPS = 300


def _seed_numpy(rng):
    """These libraries draw from NumPy's global generator."""
    np.random.seed(rng.integers(2**32))  # noqa: NPY002


def _run_ensemble(sampler, target, start, steps, rng, **options):
    """Return the walkers' chains after warm-up, concatenated."""
    walkers = start + target.scale * rng.standard_normal((WALKER_COUNT, target.dim))
    sampler.run_mcmc(walkers, WARMUP_STEPS + -(-steps // WALKER_COUNT), **options)
    return sampler.get_chain(discard=WARMUP_STEPS).swapaxes(0, 1).reshape(-1, target.dim)[:steps]


def emcee_move(target, start, steps, rng, move="StretchMove"):
    import emcee

    _seed_numpy(rng)
    moves = getattr(emcee.moves, move)()
    sampler = emcee.EnsembleSampler(WALKER_COUNT, target.dim, target.log_density, moves=moves)
    return _run_ensemble(sampler, target, start, steps, rng)


def zeus_slice(target, start, steps, rng):
    import zeus

    _seed_numpy(rng)
    sampler = zeus.EnsembleSampler(WALKER_COUNT, target.dim, target.log_density, verbose=False)
    return _run_ensemble(sampler, target, start, steps, rng, progress=False)


def littlemcmc_step(target, start, steps, rng, method="NUTS"):
    """Run `method` with a fixed metric and step size."""
    import littlemcmc

    _seed_numpy(rng)
    step = getattr(littlemcmc, method)(
        target.log_density_and_gradient,
        target.dim,
        scaling=target.scale**2,
        is_cov=True,
        step_scale=0.9,
        adapt_step_size=False,
    )
    step.stop_tuning()
    x = start
    draws = []
    for _ in range(steps):
        x = step._astep(x)[0]
        draws.append(x)
    return np.array(draws)


def pints_adaptive(target, start, steps, rng):
    import pints

    _seed_numpy(rng)
    chain = pints.HaarioBardenetACMC(start, target.scale**2)
    draws = []
    while len(draws) < WARMUP_STEPS + steps:
        if len(draws) == WARMUP_STEPS // 3:
            chain.set_initial_phase(False)
        if reply := chain.tell(target.log_density(chain.ask())):
            draws.append(reply[0])
    return np.array(draws[WARMUP_STEPS:])


def dynesty_nested(target, start, steps, rng):
    """Run nested sampling with a flat prior on a box that contains all of the mass."""
    import dynesty

    sampler = dynesty.NestedSampler(
        target.log_density,
        lambda cube: start + 20 * target.scale * (cube - 0.5),
        target.dim,
        nlive=max(100, steps // 12),
        bootstrap=0,
        enlarge=1.5,
        rstate=rng,
    )
    sampler.run_nested(print_progress=False)
    return sampler.results.samples, sampler.results.logwt
