"""Follow up a suspicion with runs on fresh seeds, which confirm it, refute it, or leave it open."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from mcparity.samplers.runner import ChainRunner
from mcparity.validation import thresholds
from mcparity.validation.checks.agreement import describe_agreement
from mcparity.validation.checks.preconditions import FOR_COMPARISON, IS_SAMPLER
from mcparity.validation.compare import Comparison
from mcparity.validation.diagnostics.movement import is_sticky, is_trapped
from mcparity.validation.messages import failures, inconclusive
from mcparity.validation.pipeline import Check, CheckResult, Precondition, Status
from mcparity.validation.records import Cause, Difference
from mcparity.validation.runs.context import CheckContext
from mcparity.validation.runs.observation import Observation

LENGTH_FACTOR = 3  # A rerun that may have to outlast a warm-up is this many times as long.
MAX_RERUNS = round(1 / thresholds.LATE_SHARE)  # Their ends are as informative as one whole run.
MIN_PERSISTENT_SHARE = 0.5  # Of a difference, that reruns must show. A warm-up's fades faster.
# The largest error in an ECDF that sticking in the tails can explain. A correct independence
# sampler with a normal proposal is off by up to 0.09 on the heavy tails of normal / tiny.
STICKY_MASS = 0.25
NOISY_PARETO_K = 0.5  # Above it, weights have no variance, and miss tails as sticky chains do.


@dataclass
class _Reruns:
    """Independent runs on which the suspect statistics are estimated again."""

    context: CheckContext
    suspects: tuple[Difference, ...]
    dropped_share: float
    comparisons: list[Comparison] = field(default_factory=list)
    has_sticky_run: bool = False

    def add_run(self, chains: ChainRunner) -> None:
        draws = chains.get_draws(self.dropped_share)
        self.comparisons.append(self.context.solved.compare_draws(draws, self.suspects))
        self.has_sticky_run |= is_sticky(chains) and not chains.log_weights

    @property
    def is_usable(self) -> bool:
        return all(each.convergence.is_approximately_mixed for each in self.comparisons)

    def estimate_difference(self, suspect: Difference) -> Difference:
        """Return the average over the runs. The reference's error does not average out."""
        estimates = [
            difference
            for comparison in self.comparisons
            for difference in comparison.differences
            if difference.key == suspect.key
        ]
        if not estimates:
            return replace(suspect, value=math.nan)
        reference_variance = estimates[0].reference_error ** 2
        variance = np.mean([each.error**2 - reference_variance for each in estimates])
        value = float(np.mean([each.value for each in estimates]))
        error = math.sqrt(max(variance, 0) / len(estimates) + reference_variance)
        return replace(estimates[0], value=value, error=error)

    def find_persistent_suspects(self, min_z: float) -> list[Difference]:
        estimates = zip(self.suspects, map(self.estimate_difference, self.suspects), strict=True)
        return [
            suspect
            for suspect, estimate in estimates
            if abs(estimate.z) > min_z and estimate.value / suspect.value > MIN_PERSISTENT_SHARE
        ]

    def is_refuted(self) -> bool:
        """Return whether the clearest suspect has significantly shrunk, and none is left."""
        suspect = self.suspects[0]
        estimate = self.estimate_difference(suspect)
        margin = thresholds.MARGIN_Z * estimate.error / abs(suspect.value)
        has_shrunk = estimate.value / suspect.value + margin < MIN_PERSISTENT_SHARE
        last = self.comparisons[-1]
        return has_shrunk and last.max_abs_z <= last.significance_threshold


def confirm_suspicions(context: CheckContext) -> CheckResult:
    """Return a result that supersedes the open suspicions."""
    result = _rerun_sampler(context)
    names = [suspicion.check for suspicion in context.suspicions]
    return replace(result, supersedes=(*names, *result.supersedes))


def _rerun_sampler(context: CheckContext) -> CheckResult:
    runs = context.runs
    first_steps = runs.chains.step_count
    longer_steps = max(min(LENGTH_FACTOR * first_steps, runs.budget.max_steps), first_steps)
    chains = runs.start_chains("rerun")
    if context.profile.is_weighted:  # The bias of a finite call fades in a larger one.
        return _judge_reruns(context, chains.extend_chains(longer_steps), 0.0)
    if runs.is_time_homogeneous(first_steps):
        return _judge_reruns(context, chains.extend_chains(first_steps), thresholds.WARMUP_SHARE)
    longer = runs.run_until_decided(chains, max(runs.horizon, longer_steps))
    if chains.step_count >= 2 * first_steps and longer.comparison.is_passing(*context.criteria):
        return _accept_longer_run(context, longer, chains.step_count)
    return _judge_reruns(context, chains, 1 - thresholds.LATE_SHARE)


def _accept_longer_run(context: CheckContext, longer: Observation, step_count: int) -> CheckResult:
    context.notes.append(
        f"Its first {context.runs.chains.step_count:,} steps a chain differed from the reference, "
        f"and this run of {step_count:,} does not. If it warms up, declare that with warmup=N."
    )
    result = CheckResult.from_finding(describe_agreement(longer.comparison), longer)
    return replace(result, supersedes=("convergence", "agreement"))


def _judge_reruns(context: CheckContext, chains: ChainRunner, dropped_share: float) -> CheckResult:
    """Add runs like `chains` until the suspicion is confirmed or refuted, or no more can help."""
    suspicion = context.suspicions[-1]
    reruns = _Reruns(context, suspicion.differences, dropped_share)
    reruns.add_run(chains)
    if stray := _find_stray_differences(context, chains, reruns.comparisons[0]):
        lead = "On two sets of seeds, its chains end up"
        finding = failures.describe_failure(context, Cause.WRONG_ANSWERS, lead, stray)
        return CheckResult.from_finding(finding)
    # Only a converged run's difference is strong evidence of a stationary bias on its own.
    is_strong = suspicion.check == "agreement" and context.observation.convergence.has_converged
    min_z = thresholds.RERUN_Z if is_strong else reruns.comparisons[0].significance_threshold
    may_stick = _may_stick(context)
    while reruns.is_usable:
        if reruns.is_refuted():
            return _describe_refutation(context, suspicion, chains, dropped_share)
        if (may_stick or reruns.has_sticky_run) and _is_within_sticky_mass(context):
            finding = inconclusive.describe_sticky(context)
            return CheckResult.from_suspicion(finding, suspicion.differences)
        if persistent := reruns.find_persistent_suspects(min_z):
            estimates = list(map(reruns.estimate_difference, persistent))
            return CheckResult.from_finding(failures.describe_bias(context, persistent, estimates))
        if len(reruns.comparisons) == MAX_RERUNS:
            break
        more_chains = context.runs.start_chains(f"rerun {len(reruns.comparisons)}")
        reruns.add_run(more_chains.extend_chains(chains.step_count))
    finding = inconclusive.describe_open_suspicion(context, suspicion)
    return CheckResult.from_suspicion(finding, suspicion.differences)


def _describe_refutation(
    context: CheckContext, suspicion: CheckResult, chains: ChainRunner, dropped_share: float
) -> CheckResult:
    if suspicion.check != "agreement":  # The main run's own result stands.
        return CheckResult(Status.PASS, "The end of a long run does not show that drift.")
    whole_rerun = _Reruns(context, suspicion.differences, thresholds.WARMUP_SHARE)
    whole_rerun.add_run(chains)
    is_gross = abs(suspicion.differences[0].z) > thresholds.EARLY_Z
    is_real = is_gross or whole_rerun.find_persistent_suspects(thresholds.RERUN_Z)
    finding = inconclusive.UNREPEATED_DIFFERENCE
    if is_real and dropped_share > thresholds.WARMUP_SHARE:
        finding = inconclusive.describe_warmup(chains.step_count)
    return replace(context.create_undecided_result(finding), supersedes=("convergence",))


def _find_stray_differences(
    context: CheckContext, chains: ChainRunner, rerun: Comparison
) -> list[Difference]:
    """Return the parameters in which both runs have settled outside the posterior, or left it.

    Chains that never left their start, or are still approaching the posterior, are only slow.
    """
    solved = context.solved
    first_values = solved.evaluate_draws(chains.first_draws).columns
    cutpoints = {
        (statistic.kind, statistic.names, statistic.level): statistic.cutpoint
        for statistic in solved.reference.statistics
    }
    stray_keys = {
        each.key
        for each in rerun.disjoint_differences
        if rerun.convergence.r_hat <= thresholds.RELAXED_R_HAT
        or (np.median(first_values[each.of[0]]) <= cutpoints[each.key]) != (each.level < 0.5)
    }
    disjoint = context.observation.comparison.disjoint_differences
    return [each for each in disjoint if each.key in stray_keys]


def _may_stick(context: CheckContext) -> bool:
    """Return whether the sampler may visit the tails so seldom that its errors are understated."""
    runs = context.runs
    observation = context.observation
    profile = context.profile
    if profile.is_weighted:
        return observation.pareto_k > NOISY_PARETO_K or not observation.convergence.has_converged
    is_untestable = profile.is_ensemble or not profile.can_probe or observation.divergences
    if is_sticky(runs.chains) or (is_untestable and not observation.convergence.has_converged):
        return True
    rng = runs.create_rng("tails")
    can_test = profile.can_probe and not profile.is_ensemble
    return can_test and is_trapped(runs.probe_chains, runs.solved, observation.move_rate, rng)


def _is_within_sticky_mass(context: CheckContext) -> bool:
    differences = context.observation.comparison.differences
    return all(abs(each.value) < STICKY_MASS for each in differences if each.kind == "ecdf")


CONFIRMATION = Check(
    "confirmation",
    confirm_suspicions,
    (
        IS_SAMPLER,
        Precondition(lambda context: context.suspicions, "No suspicion is open."),
        *FOR_COMPARISON,
    ),
)
