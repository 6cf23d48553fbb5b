from types import SimpleNamespace

import pytest

from mcparity.validation.messages.diagnosis import diagnose_failures, get_case_traits
from mcparity.validation.messages.families import infer_families
from mcparity.validation.records import Cause, Run
from mcparity.validation.runs.profile import SamplerProfile

CASES = [
    SimpleNamespace(label="model / edge", at_bound=True, size=100, dim=1),
    SimpleNamespace(label="model / open", at_bound=False, size=100, dim=1),
]


def create_run(case, cause, **fields):
    identity = {"model": "model", "case": case, "sampler": "sampler", "reason": ""}
    return Run(verdict=Cause(cause).verdict, cause=cause, **identity, **fields)


@pytest.mark.parametrize(
    ("other_cause", "expected"),
    [
        ("agrees", ["shifted", "only at a bound"]),
        ("first-look", ["shifted"]),
        ("slow", ["shifted"]),
    ],
)
def test_only_needs_a_passed_case_without_the_trait(other_cause, expected):
    runs = [create_run("edge", "drift", pattern="shifted"), create_run("open", other_cause)]
    assert diagnose_failures(runs, CASES)[0].shows == expected


def test_posterior_without_data_is_not_small_data():
    assert get_case_traits(False, 0, 1) == set()
    assert get_case_traits(False, 5, 1) == {"only on small data"}


def test_approximate_sampler_gets_no_list_of_bugs():
    runs = [create_run("edge", "wrong-answers", pattern="shifted", approximate=True)]
    assert diagnose_failures(runs, CASES)[0].suspects == []


@pytest.mark.parametrize(
    ("density_calls", "move_rate", "traits", "expected"),
    [
        (1, 0.3, {"is_markov": True}, []),
        (1, 1.0, {"is_markov": True}, []),
        (12, 1.0, {"is_markov": True}, ["slice"]),
        (3, 1.0, {"is_markov": True, "dim": 2}, ["Metropolis"]),
        (4, 1.0, {"is_markov": True, "uses_terms": True}, ["elliptical slice"]),
        (1, 0.7, {"is_ensemble": True}, ["ensemble"]),
        (0, 1.0, {}, []),
    ],
)
def test_calls_indicate_the_family(density_calls, move_rate, traits, expected):
    profile = SamplerProfile(density_calls=density_calls, move_rate=move_rate, **traits)
    assert infer_families(profile)[:1] == expected
