"""Compute the prior, posterior and trace data for the subject and group figures."""

import numpy as np
from scipy.special import ndtr

from mcparity.core.arrays import Floats
from mcparity.core.draws import Draws
from mcparity.models.group.model import GroupModel
from mcparity.models.protocols import Fittable
from mcparity.studies.fitting.mcmc import McmcResult
from mcparity.studies.fitting.result import GroupPlotData, ParameterPlotData, SubjectPlotData

_CURVE_POINTS = 300
_TRACE_POINTS = 2500
_BIN_COUNT = 50
_GROUP_DRAWS = 2001


def build_subject_plot_data(
    subject: str, model: Fittable, point: Floats, mcmc: McmcResult | None
) -> SubjectPlotData:
    """Return the figure data of `subject` at the estimate `point`, with traces if `mcmc` is set."""
    parameters = {
        name: _build_parameter_plot_data(model, point, i, mcmc)
        for i, name in enumerate(model.names)
    }
    return SubjectPlotData(
        subject=subject, parameters=parameters, **vars(model.compute_fit_to_data(point))
    )


def _build_parameter_plot_data(
    model: Fittable, point: Floats, index: int, mcmc: McmcResult | None
) -> ParameterPlotData:
    prior = model.get_density("prior")
    lower, upper = model.bounds[:, index]
    # Far in the prior's tail, where an MLE may lie, a slice would lose all precision.
    points = np.column_stack([point, model.get_initial_points().reshape(len(point), -1)])
    points = points.clip(*model.bounds[:, :, None])
    base_point = points[:, prior(points).argmax()]

    def compute_log_prior(x: Floats) -> Floats:
        # The priors are independent, so a slice through the joint prior is a marginal.
        line = np.repeat(base_point[:, None], len(x), axis=1)
        line[index] = x
        return prior(line)

    centre = base_point[index]
    offsets = np.ptp(model.get_initial_points()[index]) * np.geomspace(1e-6, 1e6, 400)
    search_grid = np.union1d(
        (centre - offsets).clip(lower, upper), (centre + offsets).clip(lower, upper)
    )
    logps = compute_log_prior(search_grid)
    x_min, x_max = search_grid[logps > logps.max() - 7][[0, -1]]
    if np.isfinite(upper - lower):
        x_min = lower
        x_max = upper
    x = np.linspace(x_min, x_max, _CURVE_POINTS)
    density = np.exp(compute_log_prior(x) - logps.max())
    density /= np.trapezoid(density, x) or 1.0
    if mcmc is None:
        return ParameterPlotData(x.tolist(), density.tolist())
    values = mcmc.retained_draws.values[..., index]
    histogram_range = tuple(np.quantile(values, [0.0005, 0.9995]))
    histogram, edges = np.histogram(values, _BIN_COUNT, histogram_range, density=True)
    traces = mcmc.draws.values[:4, :, index]
    steps = np.arange(0, traces.shape[1], 1 + traces.size // _TRACE_POINTS)
    return ParameterPlotData(
        x=x.tolist(),
        prior=density.tolist(),
        edges=edges.tolist(),
        posterior=histogram.tolist(),
        steps=(steps + 1).tolist(),
        traces=traces[:, steps].tolist(),
        burn_in=mcmc.burn_in,
    )


def build_group_plot_data(model: GroupModel, draws: Draws) -> GroupPlotData:
    """Return the posterior draws and the prior density of each population parameter."""
    population = model.population
    parameter_count = len(population.names)
    plot_data = GroupPlotData()
    for index, values in enumerate(draws.flat_points[: 2 * parameter_count]):
        lower, upper = np.quantile(values, [0.001, 0.999])
        edges = np.linspace(lower, upper, 31)
        parameter = population.parameters[index % parameter_count]
        if index < parameter_count:
            name = parameter.name
            prior_cdf = ndtr((parameter.to_latent(edges) - parameter.mu_mean) / parameter.mu_sd)
        else:
            name = f"sigma_{parameter.name}"
            prior_cdf = 2 * ndtr(edges / parameter.sigma_sd)  # Half-normal, up to a constant.
        plot_data.posterior[name] = values[:: 1 + len(values) // _GROUP_DRAWS].tolist()
        plot_data.edges[name] = edges.tolist()
        plot_data.prior[name] = (np.diff(prior_cdf) / np.diff(edges)).tolist()
    return plot_data
