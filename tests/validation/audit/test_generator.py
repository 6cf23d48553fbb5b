import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mcparity.validation.audit.errors import CallAborted
from mcparity.validation.audit.generator import ScriptedGenerator
from mcparity.validation.audit.script import Address, Script

SIZE = 4000
LEVEL = 1e-6  # Of each two-sample KS test, so under 1e-4 for all of them.
METHODS = {
    "random": (),
    "standard_normal": (),
    "standard_exponential": (),
    "standard_cauchy": (),
    "standard_gamma": (0.7,),
    "standard_t": (3,),
    "normal": (1, 2),
    "lognormal": (0.3, 0.5),
    "uniform": (-1, 3),
    "exponential": (2,),
    "rayleigh": (2,),
    "weibull": (1.7,),
    "pareto": (2.5,),
    "gumbel": (1, 2),
    "gamma": (3, 2),
    "chisquare": (5,),
    "beta": (2, 5),
    "laplace": (1, 2),
    "logistic": (1, 2),
    "triangular": (-1, 0, 3),
    "integers": (3, 9),
    "binomial": (7, 0.3),
    "poisson": (4.5,),
    "geometric": (0.3,),
    "choice": (5,),
}


def create_generator(script=None, step_count=1):
    return ScriptedGenerator(script or Script(np.random.default_rng(0)), {}, step_count, 10**6)


def has_same_distribution(first, second):
    return stats.ks_2samp(np.ravel(first), np.ravel(second), method="asymp").pvalue > LEVEL


@pytest.mark.parametrize("name", METHODS)
def test_each_method_has_numpys_distribution_and_shapes(name):
    scripted, real = (getattr(rng, name) for rng in (create_generator(), np.random.default_rng(1)))
    arguments = METHODS[name]
    assert has_same_distribution(scripted(*arguments, size=SIZE), real(*arguments, size=SIZE))
    assert np.shape(scripted(*arguments)) == ()
    result, expected = (method(*arguments, size=(2, 3)) for method in (scripted, real))
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)


def test_the_comparison_rejects_a_wrong_parameter():
    real = np.random.default_rng(1).gamma(3, 2.4, SIZE)
    assert not has_same_distribution(create_generator().gamma(3, 2, SIZE), real)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.multivariate_normal([1, 2], [[2, 1.5], [1.5, 3]]) @ [1, -1],
        lambda rng: rng.dirichlet([1, 2, 3])[1],
        lambda rng: rng.choice([3, 5, 9], p=[0.1, 0.2, 0.7]),
        lambda rng: rng.choice(3, 2, replace=False, p=[0.1, 0.2, 0.7])[1],
        lambda rng: rng.permutation(4) @ [1, 4, 16, 64],
        lambda rng: rng.integers(2, endpoint=True),
        lambda rng: rng.normal([0, 1], [1, 3]).sum(),
        lambda rng: stats.t.rvs(4, random_state=rng),
    ],
)
def test_composite_draws_have_numpys_distribution(draw):
    samples = (
        [draw(rng) for _ in range(1000)] for rng in (create_generator(), np.random.default_rng(1))
    )
    assert has_same_distribution(*samples)


@given(st.sampled_from(list(METHODS)), st.floats(-8, 8), st.floats(0.001, 4))
def test_each_variate_rises_with_its_latent(name, latent, increment):
    def draw(script):
        generator = create_generator(script)
        return getattr(generator, name)(*METHODS[name]), next(iter(generator.counts))

    results = []
    script = Script(np.random.default_rng(0))
    for value in (0.0, latent, latent + increment):  # The first call finds the site.
        constants = {site: value for _, site in results}
        results.append(draw(script.override_sites(constants)))
    assert results[1][0] <= results[2][0]


@pytest.mark.parametrize("use", [lambda rng: rng.zipf(2), lambda rng: rng.bit_generator])
def test_an_unscripted_method_aborts_the_call(use):
    with pytest.raises(CallAborted, match="cannot script"):
        use(create_generator())


@given(st.integers(0, 5), st.integers(0, 5), st.floats(-9, 9))
def test_an_override_keeps_its_position_after_a_skip(skipped_count, position, value):
    site = (0, 0, 0)
    script = Script(np.random.default_rng(0))
    expected = script.read_values(site, 0, 12)
    expected[skipped_count + position] = value
    later = script.skip_values({site: skipped_count}).override_value(Address(site, position), value)
    assert later.read_values(site, 0, 12 - skipped_count) == expected[skipped_count:]
