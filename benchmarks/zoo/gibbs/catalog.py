"""Every Gibbs sampler by name, as the three functions that `mcparity.geweke` takes."""

from functools import partial

from benchmarks.zoo.gibbs import hierarchical, mixture, regression, spike_and_slab

_MODULES = (regression, mixture, spike_and_slab, hierarchical)


def systematic(updates, bug, parameters, data, rng):
    updated = dict(parameters)
    for update in updates:
        if bug == "stale":
            updated |= update(parameters, data, rng, bug)
        else:
            updated |= update(updated, data, rng, bug)
    return updated


def random_scan(updates, bug, parameters, data, rng):
    return parameters | updates[rng.integers(len(updates))](parameters, data, rng, bug)


def _create_entry(module, sweep, bug):
    name = f"{module.__name__.rpartition('.')[2]}: {bug or sweep.__name__}"
    return name, (module.draw_prior, module.draw_data, partial(sweep, module.UPDATES, bug))


CORRECT_KERNELS = dict(
    _create_entry(module, sweep, "") for module in _MODULES for sweep in (systematic, random_scan)
)
FAULTY_KERNELS = dict(
    _create_entry(module, systematic, bug) for module in _MODULES for bug in module.BUGS
)
