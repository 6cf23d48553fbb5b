"""Options and declared traits are parsed correctly and apply only to their own run."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcparity
from mcparity.inputs.samplers import resolve_single_sampler
from mcparity.inputs.specs import Spec


def encode_options(target, start, steps, rng, adapt=True, size=1.0, sizes=None):
    if sizes is not None:
        sizes.append(1)
    return np.full((steps, 1), 0.1 + 0.1 * bool(adapt) + 0.01 * len(sizes or ()) + 0.1 / size)


class CountingSampler:
    """Its draws encode the step count and the number of `prepare` calls."""

    prepared = 0

    def prepare(self, problem, starts, rng):
        self.prepared += 1
        return 0, len(starts)

    def advance(self, state, steps):
        step_count, chains = state
        values = (step_count + np.arange(steps)) / 1000 + self.prepared / 10
        return np.tile(values[:, None], (chains, 1, 1)), (step_count + steps, chains)

    def warmup(self):
        """A method of this name declares nothing."""


instance = CountingSampler()


def sample_with_options(options, name="encode_options"):
    tree = mcparity.sample("bandit", f"{__file__}:{name}[{options}]", draws=3, burn_in=0)
    return tree.posterior["learning_rate"].values


@given(st.sampled_from(["true", "false"]), st.lists(st.booleans(), min_size=5, max_size=5))
def test_true_and_false_are_read_in_any_letter_case(word, upper_flags):
    literal = "".join(
        c.upper() if is_upper else c for c, is_upper in zip(word, upper_flags, strict=False)
    )
    options = Spec.from_string(f"f[a={literal}, b=[{literal}], c='{literal}']").options
    assert options == {"a": word == "true", "b": [word == "true"], "c": literal}


@pytest.mark.parametrize(("word", "flag"), [("FALSE", 0), ("no", 0), ("Off", 0), ("yes", 1)])
def test_boolean_synonyms_are_parsed_as_flags(word, flag):
    assert sample_with_options(f"adapt={word}, size=inf") == pytest.approx(0.1 + 0.1 * flag)
    assert (
        resolve_single_sampler(f"{__file__}:encode_options[approximate={word}]").traits.approximate
        == flag
    )


@pytest.mark.parametrize(
    "options", ["adapt=nope", "approximate=maybe", "chains=true", "warmup=0.5"]
)
def test_an_option_that_cannot_be_read_is_refused(options):
    with pytest.raises(mcparity.InputError, match=options.partition("=")[0]):
        sample_with_options(options)


def test_a_list_option_is_fresh_in_every_call():
    assert sample_with_options("sizes=[]") == pytest.approx(0.31)


def test_options_and_state_do_not_mutate_the_users_instance(monkeypatch):
    monkeypatch.setattr("mcparity.inputs.samplers.load_object", lambda _: instance)
    declared, plain = (
        resolve_single_sampler(f"a:b{o}") for o in ("[approximate=true, chains=2]", "")
    )
    assert (declared.traits.approximate, declared.traits.chains) == (True, 2)
    assert (plain.traits.approximate, plain.traits.chains) == (False, 4)
    first, second = (mcparity.sample("bandit", instance, draws=3).posterior for _ in range(2))
    assert first.equals(second)
    assert vars(instance) == {}


def test_a_class_drops_its_declared_warm_up_once():
    assert sample_with_options("warmup=100", "CountingSampler")[0] == pytest.approx(
        [0.2, 0.201, 0.202]
    )


def test_only_declared_warmup_draws_are_exempt_from_validation():
    from examples.my_sampler import metropolis

    def sample_with_nan_warmup(target, start, steps, rng):
        draws = metropolis(target, start, steps, rng)
        draws[:300] = np.nan
        return draws

    causes = []
    for warmup in (300, 299):
        sample_with_nan_warmup.warmup = warmup
        report = mcparity.validate("normal", sample_with_nan_warmup, case="tutorial", tolerance=0.2)
        causes.append(report.runs[0].cause)
    assert causes == ["agrees", "bad-draws"]
