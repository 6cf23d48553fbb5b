"""The checks that interpret a comparison, on made-up comparisons."""

import math
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from mcparity.core.draws import Draws
from mcparity.validation.checks import confirmation
from mcparity.validation.checks.agreement import AGREEMENT
from mcparity.validation.checks.convergence import CONVERGENCE
from mcparity.validation.checks.model import REFERENCE
from mcparity.validation.compare import Comparison
from mcparity.validation.pipeline import run_checks
from mcparity.validation.records import Cause, Difference, ReferenceDefect, combine_verdicts
from mcparity.validation.runs.companion import describe_companion
from mcparity.validation.runs.context import CheckContext
from mcparity.validation.runs.file_draws import FileComparison
from mcparity.validation.runs.observation import Observation
from mcparity.validation.runs.profile import SamplerProfile
from mcparity.validation.runs.sampler_runs import SamplerRuns
from mcparity.validation.settings import ValidationSettings
from mcparity.validation.statistics.convergence import Convergence
from mcparity.validation.statistics.sample import LOG_DENSITY
from mcparity.validation.verdict import decide_verdict

HEALTHY = Convergence(1.001, 50_000, 50_000)
ROUGH = Convergence(1.03, 200, 200)
UNMIXED = Convergence(1.2, 40, 40)


def create_comparison(difference, ess, convergence):
    draws = Draws(("mu",), np.zeros((4, 1, 1)))
    return Comparison(draws, ("mu",), (difference,), ess, diagnostics={"mu": convergence})


def create_shift(value, error=0.004, ess=50_000, convergence=HEALTHY):
    return create_comparison(Difference("mean", ("mu",), 0, value, error, 1.0), ess, convergence)


def create_ecdf_error(value):
    return create_comparison(Difference("ecdf", ("mu",), 0.5, value, 0.002, 0.4), 50_000, HEALTHY)


class StubChains:
    step_count = 1200
    log_weights = ()
    first_draws = None

    def extend_chains(self, step_count):
        return self

    def get_draws(self, burn_in_fraction):
        return None


class StubRuns(SamplerRuns):
    """Its reruns all have the comparison `rerun`."""

    horizon = 1200
    chains = StubChains()

    def __init__(self, rerun, is_markov, is_approximate, max_draws):
        self.rerun = rerun
        self.profile = SamplerProfile(
            "python", is_approximate=is_approximate, is_markov=is_markov, can_probe=True
        )
        self.sampler = SimpleNamespace(traits=SimpleNamespace(warmup=0))
        self.budget = SimpleNamespace(
            max_draws=max_draws, max_steps=1200, max_ess=math.inf, max_usable_draws=10**8
        )

    def start_chains(self, purpose):
        return StubChains()

    def is_time_homogeneous(self, step_count=0):
        return self.profile.is_markov

    def run_until_decided(self, chains, first_steps):
        return Observation(self.rerun, 400_000)


def decide(
    comparison,
    rerun=None,
    tolerance=0.05,
    is_file=False,
    is_sticky=False,
    is_markov=True,
    is_approximate=False,
    defect=None,
    max_draws=0,
):
    solved = SimpleNamespace(
        case=SimpleNamespace(is_kernel_case=False),
        reference=SimpleNamespace(defect=defect, method="Draws", statistics=()),
        solution=SimpleNamespace(is_multimodal=False),
        is_at_bound=False,
        compare_draws=lambda draws, suspects: rerun,
        evaluate_draws=lambda draws: SimpleNamespace(columns={}),
    )
    source = StubRuns(rerun, is_markov, is_approximate, max_draws)
    if is_file:
        source = FileComparison(None, solved, 0)
    context = CheckContext("stub", solved, ValidationSettings(tolerance), source)
    context.observation = Observation(comparison, 400_000)
    checks = [REFERENCE, CONVERGENCE, AGREEMENT]
    if rerun:
        checks.append(confirmation.CONFIRMATION)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(confirmation, "is_sticky", lambda chains: False)
        patch.setattr(confirmation, "_may_stick", lambda context: is_sticky)
        return decide_verdict(run_checks(checks, context))


@pytest.mark.parametrize(
    ("comparison", "options", "cause"),
    [
        (create_shift(0.005), {}, "agrees"),
        (create_shift(0.005, convergence=UNMIXED), {}, "slow"),
        (create_shift(0.0, 0.01, 10_000), {}, "too-few-draws"),
        (create_shift(0.005), {"defect": ReferenceDefect("x", "y")}, "reference"),
        (create_shift(0.03), {"is_approximate": True}, "agrees"),
        (create_shift(1, convergence=UNMIXED), {"is_file": True}, "slow"),
        (create_shift(0.03), {"is_file": True}, "differs"),
        (create_shift(1, 0.07, 200, ROUGH), {"is_file": True}, "differs"),
        (create_shift(0.3), {}, "unconfirmed"),
    ],
)
def test_one_run_gives_its_cause(comparison, options, cause):
    assert decide(comparison, **options).cause == cause


@pytest.mark.parametrize(
    ("comparison", "rerun", "options", "cause"),
    [
        (create_shift(0.3), create_shift(0.3), {}, "wrong-answers"),
        (create_shift(0.03), create_shift(0.03), {}, "bias"),
        (create_shift(0.3), create_shift(0.3), {"is_sticky": True}, "sticky"),
        (create_shift(0.03), create_shift(0.03), {"is_sticky": True}, "sticky"),
        (create_ecdf_error(0.09), create_ecdf_error(0.09), {"is_sticky": True}, "sticky"),
        (create_ecdf_error(0.4), create_ecdf_error(0.4), {"is_sticky": True}, "wrong-answers"),
        (create_shift(0.3), create_shift(0.1), {}, "unconfirmed"),
        (create_shift(0.03), create_shift(-0.03), {}, "unconfirmed"),
        (create_shift(0.3), create_shift(0.0), {"is_markov": False}, "warm-up"),
        # One last quarter is too noisy to show the bias (z = 2.5), and four together show it.
        (create_shift(0.1, 0.01), create_shift(0.1, 0.04), {"is_markov": False}, "bias"),
        (
            create_shift(1, 0.05, 200, ROUGH),
            create_shift(1, 0.1, 60, ROUGH),
            {"is_markov": False},
            "wrong-answers",
        ),
        (
            create_shift(1, 0.05, 200, ROUGH),
            create_shift(1, 0.1, 40, UNMIXED),
            {"is_markov": False},
            "slow",
        ),
    ],
)
def test_reruns_confirm_or_refute_a_difference(comparison, rerun, options, cause):
    assert decide(comparison, rerun, **options).cause == cause


def test_approximate_sampler_is_told_its_error_and_no_mcmc_bugs():
    finding = decide(create_shift(0.3), create_shift(0.3), is_approximate=True)
    assert "largest error is 0.3 sd, in the mean of mu" in finding.advice
    assert "Hastings" not in finding.advice
    assert "Hastings" in decide(create_shift(0.3), create_shift(0.3)).advice


@pytest.mark.parametrize(
    ("source", "shift", "log_density", "cause"),
    [
        ("quadrature", 0.005, 0.0, "too-few-draws"),
        ("quadrature", 0.3, 0.0, "wrong-answers"),
        ("quadrature", 0.0, -9.0, "wrong-answers"),
        ("nuts", 0.3, 0.0, "too-few-draws"),
    ],
)
def test_companion_can_be_shown_wrong_but_not_right(source, shift, log_density, cause):
    marginals = {LOG_DENSITY: SimpleNamespace(mean=0.0, edges=[-5.0])}
    solved = SimpleNamespace(
        solution=SimpleNamespace(source=source), reference=SimpleNamespace(marginals=marginals)
    )
    observation = Observation(create_shift(shift), 4000)
    assert describe_companion(solved, observation, np.full((4, 9), log_density)).cause == cause


@given(st.sampled_from(["r_hat", "ess_bulk", "ess_tail", "value", "error", "ess"]), st.booleans())
def test_a_nan_anywhere_decides_nothing(name, is_file):
    options = {"value": 0.0, name: math.nan}
    if hasattr(HEALTHY, name) and name != "ess":
        options = {"value": 0.0, "convergence": replace(HEALTHY, **{name: math.nan})}
    assert decide(create_shift(**options), is_file=is_file).verdict == "inconclusive"


@given(
    st.floats(-2, 2), st.floats(1e-4, 1), st.floats(1, 1e7), st.floats(0.005, 0.5), st.booleans()
)
def test_a_pass_is_inside_the_tolerance_and_a_fail_needs_a_rerun(
    value, error, ess, tolerance, is_approximate
):
    comparison = create_shift(value, error, ess)
    verdict = decide(comparison, tolerance=tolerance, is_approximate=is_approximate).verdict
    is_inside_margin = abs(value) + 1.645 * error <= tolerance
    is_unbiased = is_approximate or abs(value / error) <= comparison.significance_threshold
    has_required_ess = min(ess, HEALTHY.ess_bulk) >= 100 / tolerance**2
    is_passing = is_inside_margin and is_unbiased and has_required_ess
    assert verdict == ("pass" if is_passing else "inconclusive")


@given(st.integers(1, 200_000))
def test_false_alarms_stay_as_rare_however_many_statistics_there_are(count):
    threshold = replace(create_shift(0.0), statistic_count=count).significance_threshold
    assert threshold >= 5
    assert 2 * norm.sf(threshold) * count < 2.4e-5


def test_a_z_that_is_real_among_few_statistics_is_chance_among_many():
    comparison = create_shift(0.022)
    assert decide(comparison, is_file=True).verdict == "fail"
    assert decide(replace(comparison, statistic_count=20_000), is_file=True).verdict == "pass"


@given(st.floats(1, 3), st.floats(1e-3, 1e5), st.floats(0.005, 0.5), st.integers(100, 10**8))
def test_an_advised_budget_is_allowed_and_larger_than_the_last(r_hat, ess, tolerance, max_draws):
    comparison = create_shift(0.0, ess**-0.5, ess, Convergence(r_hat, ess, ess))
    advice = decide(comparison, tolerance=tolerance, max_draws=max_draws).advice
    for advised in re.findall(r"--max-draws (\d+)", advice):
        assert max_draws < int(advised) <= 10**8


def test_no_runs_and_skipped_runs_are_no_pass():
    assert [
        combine_verdicts(v) for v in ([], ["pass", "skipped"], ["inconclusive", "fail"], ["pass"])
    ] == [*("inconclusive", "inconclusive", "fail", "pass")]


def test_the_docs_list_every_cause_with_its_verdict(root):
    rows = re.findall(r"^\| (`.*`) \| (\w+) \|", (root / "docs/reports.md").read_text(), re.M)
    listed = {key: verdict for keys, verdict in rows for key in re.findall("`(.*?)`", keys)}
    assert {cause: listed.get(cause) for cause in Cause} == {
        cause: cause.verdict for cause in Cause
    }
