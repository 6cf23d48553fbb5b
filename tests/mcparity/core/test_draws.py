import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcparity.core.draws import Draws


def create_indexed_draws(chains, steps):
    """Derive every field of a draw from its index, so that misaligned fields are detected."""
    n = np.arange(1.0 * chains * steps).reshape(chains, steps)
    return Draws(("a", "b"), np.stack([n, -n], axis=-1), 2 * n, 3 * n)


@given(st.integers(1, 5), st.integers(2, 40), st.integers(1, 9))
def test_rows_keep_their_values_weights_and_log_density_together(chains, steps, stride):
    draws = create_indexed_draws(chains, steps)
    rng = np.random.default_rng(0)
    rows = rng.integers(chains * steps, size=(2, 3))
    assert draws.take_rows(rows).columns["a"].tolist() == rows.tolist()
    assert draws[:1, 1:].values.shape == (1, steps - 1, 2)
    for subset in (
        draws.thin_chains(stride, rng),
        draws[:, 1:],
        draws.take_rows(rows),
        draws.select_columns("ba"),
    ):
        n = subset.columns["a"]
        assert np.array_equal(
            [subset.columns["b"], subset.log_weights, subset.log_density], [-n, 2 * n, 3 * n]
        )


def test_draws_round_trip_through_points_columns_and_segments():
    draws = create_indexed_draws(3, 7)
    assert np.array_equal(Draws.from_points(draws.names, draws.points).values, draws.values)
    assert np.array_equal(Draws.from_columns(draws.columns).values, draws.values)
    assert np.array_equal(Draws.from_segments([draws[:, :2], draws[:, 2:]]).values, draws.values)


@given(st.integers(2, 16), st.integers(2, 16))
def test_thinning_keeps_every_phase_of_every_period(stride, period):
    """Each proportion has an sd of at most 0.008, so 0.05 is over 6 sds."""
    draws = create_indexed_draws(1, 4000 * stride)
    thinned = draws.thin_chains(stride, np.random.default_rng(0)).flat_points[0]
    assert (np.diff(thinned) > 0).all()
    assert np.bincount(thinned.astype(int) % period) / 4000 == pytest.approx(1 / period, abs=0.05)
