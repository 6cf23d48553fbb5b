"""A short run of PyMC's NUTS, reported next to a quadrature reference."""

import logging

import numpy as np
import pymc as pm

from mcparity.core.draws import Draws
from mcparity.core.errors import format_exception
from mcparity.models.adapters.pymc.graph import PymcGraph
from mcparity.validation.reference.nuts import NutsRun


def run_pymc_nuts(graph: PymcGraph, rng: np.random.Generator) -> NutsRun | str:
    """Run four chains of 1,000 draws from PyMC's default starts, as a PyMC user would.

    If NUTS cannot run, return the reason, for the report.
    """
    if graph.value_and_gradient is None:
        return "PyTensor has no gradient for it"
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with graph.configure_compiler():
            trace = pm.sample(
                draws=1000,
                tune=500,
                chains=4,
                cores=1,
                nuts_sampler="pymc",
                nuts={"max_treedepth": 8},  # Otherwise a collinear posterior takes minutes.
                progressbar=False,
                compute_convergence_checks=False,
                model=graph.model,
                random_seed=rng,
                idata_kwargs={"include_transformed": True},
            )
    except Exception as error:  # Such as a start at which the density is zero.
        return format_exception(error)
    finally:
        logger.setLevel(level)
    draws = graph.convert_points(graph.flatten_values(trace.posterior, (4, 1000)), to_pymc=False)
    return NutsRun(Draws(graph.names, draws), int(trace.sample_stats["diverging"].sum()))
