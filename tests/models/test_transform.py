import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcparity.core import vector_math
from mcparity.models.transform import Transform

BOX = Transform(np.array([[-np.inf, 2.0, -np.inf, -1.0], [np.inf, np.inf, 3.0, 4.0]]))
MODERATE_POINTS = st.lists(st.floats(-8, 8), min_size=4, max_size=4).map(
    lambda u: np.array(u)[:, None]
)


@given(MODERATE_POINTS)
def test_the_transform_round_trips(u):
    assert BOX.unconstrained(BOX.natural(u)) == pytest.approx(u, abs=1e-9)


@given(MODERATE_POINTS)
def test_the_jacobian_is_the_derivative_up_to_the_width_of_the_interval(u):
    derivatives = (BOX.natural(u + 1e-5) - BOX.natural(u - 1e-5)) / 2e-5
    assert BOX.constrain_with_jacobian(u)[1][0] + np.log(5) == pytest.approx(
        np.log(abs(derivatives)).sum(), abs=1e-5
    )


@given(st.floats(-1e9, 1e9))
def test_constrained_values_are_strictly_inside_the_bounds(value):
    x = BOX.natural(np.full((4, 1), value))[:, 0]
    assert np.all((BOX.bounds[0] < x) & (x < BOX.bounds[1]))


@given(st.floats(-700, 700))
def test_polynomial_exp_and_log_match_the_c_library(x):
    assert vector_math.exp(x) == pytest.approx(math.exp(x), rel=2e-14, abs=0)
    assert vector_math.log(math.exp(x)) == pytest.approx(x, rel=1e-15, abs=2e-15)
