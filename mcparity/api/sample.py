"""`sample`: draws from any sampler on any model, with no verdict."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from mcparity.core.draws import Draws
from mcparity.core.limits import MAX_KEPT_VALUES
from mcparity.core.options import require_count
from mcparity.inputs.cases import resolve_single_case
from mcparity.inputs.local_modules import share_local_modules
from mcparity.inputs.samplers import resolve_single_sampler
from mcparity.inputs.starts import Starts, resolve_chains_and_starts
from mcparity.io.netcdf import convert_to_datatree
from mcparity.models.group.model import GroupModel
from mcparity.models.protocols import evaluate_quantities, get_quantity_names
from mcparity.samplers.faults import Fault
from mcparity.samplers.protocol import Problem
from mcparity.samplers.runner import ChainRunner, get_default_burn_in
from mcparity.studies.readers.data_source import create_data_source
from mcparity.validation.settings import create_rng


@share_local_modules()
def sample(
    model: Any,
    sampler: Any = None,
    *,
    case: str | None = None,
    data: Any = None,
    columns: Mapping[str, str] | None = None,
    recode: Mapping[str, float] | None = None,
    subject: object = None,
    chains: int | None = None,
    draws: int = 1000,
    burn_in: int | None = None,
    starts: Starts = None,
    seed: int = 0,
) -> xr.DataTree:
    """Run a sampler on a model and return its draws, without validating them.

    An exception that the sampler raises propagates unchanged.

    Parameters
    ----------
    model
        A model SPEC, a PyMC model, a function that returns one, a `Twin` or a `Density`.
    sampler
        A sampler SPEC or object. The default is `independence`, or `hmc` for a group model.
    case
        The name of a built-in case. The default is `tutorial`.
    data
        Observations for a built-in model, instead of `case`.
    columns
        A mapping from each role, such as `choice`, to the name of its column in `data`.
    recode
        A mapping from labels in `data` to numbers.
    subject
        The only subject of `data` to use.
    chains
        The number of chains. The default depends on `sampler` and `starts`.
    draws
        The number of returned draws per chain.
    burn_in
        The number of additional initial steps to discard. The default is a tenth of `draws`, and
        at least 200.
    starts
        One initial point for all chains, or one per chain.
    seed
        The random seed.

    Returns
    -------
    xarray.DataTree
        The draws in ArviZ's layout, on the parameters' natural scale.

    Raises
    ------
    InputError
        If an argument is invalid, or the draws would exceed the size limit.
    """
    source = create_data_source(data, columns, subject, recode)
    resolved_case = resolve_single_case(model, case, source)
    model = resolved_case.model
    adapter = resolve_single_sampler(sampler, isinstance(model, GroupModel))
    adapter = adapter.apply_case_defaults(resolved_case)
    require_count("draws", draws, 1, MAX_KEPT_VALUES)
    if burn_in is None:
        burn_in = get_default_burn_in(draws)
    require_count("burn_in", burn_in, 0, MAX_KEPT_VALUES)
    step_count = burn_in + draws
    chain_count, start_points = resolve_chains_and_starts(
        model.names, adapter.traits, chains, step_count, starts
    )
    try:
        runner = ChainRunner(
            Problem.from_model(model),
            adapter,
            create_rng(seed, "sample"),
            chain_count,
            start_points,
        )
        points = runner.extend_chains(step_count).get_draws()[:, burn_in:].points
    except Fault as fault:
        raise fault.__cause__ or fault from None
    del runner
    return convert_to_datatree(
        Draws.from_points(get_quantity_names(model), evaluate_quantities(model, points)),
        model=resolved_case.model_name,
        case=resolved_case.name,
        sampler=adapter.name,
        priors="; ".join(model.format_description()),
    )
