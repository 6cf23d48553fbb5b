"""The limit for Pareto k depends on the number of draws, as it does in ArviZ."""

from types import SimpleNamespace

import arviz_base
import arviz_stats
import numpy as np
import pytest

from mcparity.studies.fitting.loo import PointwiseLoo, rank_models


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.parametrize("draw_count", [200, 4000])
def test_high_k_counts_observations_over_the_limit_of_arviz(draw_count):
    rng = np.random.default_rng(0)
    values = np.linspace(0.5, 3, 60)[:, None] * rng.normal(size=(60, draw_count))
    tree = arviz_base.from_dict(
        {"posterior": {"mu": values[:1]}, "log_likelihood": {"y": values.T[None]}}
    )
    expected = arviz_stats.loo(tree, pointwise=True, reff=1.0)
    loo = PointwiseLoo.from_draws(
        SimpleNamespace(compute_log_likelihoods=lambda _: values), SimpleNamespace(flat_points=None)
    )
    assert loo.k_limit == pytest.approx(expected.good_k)
    assert rank_models({"model": loo}, [])[0].high_k == (expected.pareto_k > expected.good_k).sum()
