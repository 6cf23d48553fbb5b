"""A sampler that proposes again, where a correct one would repeat its state.

Each attempt alone is balanced. But the flow out of a point is then divided by the probability that
an attempt from there is kept, which differs between points.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.validation.audit.decisions import Decisions, find_decisions
from mcparity.validation.audit.kernel import Kernel, Trace
from mcparity.validation.audit.script import Address, Script, Site
from mcparity.validation.audit.transitions import Pair, Transition, find_pair
from mcparity.validation.audit.updates import Update, UpdateResult

CANDIDATE_PAIRS = 10
ROUGH_ATTEMPTS = 60  # For choosing among the candidates.
PRECISE_ATTEMPTS = 2000  # They give a probability to about 0.01.
MAX_LOG_RATIO = 4.0  # A move that is hardly ever accepted makes a poor example.
_CHECKED_RETRIES = 12


@dataclass(frozen=True, kw_only=True)
class FirstAttemptKernel(Kernel):
    """Stays at its start wherever `base` draws more variates than one attempt takes."""

    base: Kernel
    attempt_counts: Mapping[Site, int]
    ignored_sites: Collection[Site]  # Those that an attempt may or may not use.

    def is_retried(self, trace: Trace) -> bool:
        return any(
            count > self.attempt_counts.get(site, 0)
            for site, count in trace.counts.items()
            if site not in self.ignored_sites
        )

    def run_step(self, start: Floats, script: Script) -> Trace:
        # Only the first attempt is forced, since a step that rejects every one would not end.
        forced = [Address(site, 0) for site in script.constants]
        script = replace(script, constants={}).override_values(forced, script.get_values(forced))
        trace = self.base.run_step(start, script)
        return replace(trace, output=start) if self.is_retried(trace) else trace


@dataclass(frozen=True)
class Retry:
    """A pair of first attempts, and the probability that an attempt from each end is kept."""

    kernel: FirstAttemptKernel
    decisions: Decisions
    pair: Pair
    kept_probabilities: tuple[float, float]
    follows_rejection: bool  # Otherwise it follows a proposal outside the support.

    @property
    def log_imbalance(self) -> float:
        at_start, at_end = self.kept_probabilities
        return self.pair.log_imbalance + math.log(at_end / at_start)


def is_retrying(update: Update, rng: np.random.Generator) -> bool:
    """Return whether a step of `update` that draws more than others does so by starting again."""
    return _isolate_first_attempt(update, update.measure_batch(rng)) is not None


def _isolate_first_attempt(
    update: Update, transitions: Sequence[Transition]
) -> FirstAttemptKernel | None:
    kernel = _create_first_attempt_kernel(update, transitions)
    retried = [each for each in transitions if kernel.is_retried(each.trace)][:_CHECKED_RETRIES]
    is_fresh_attempt = _is_restart if update.decisions is None else _is_redraw
    if retried and all(is_fresh_attempt(kernel, each) for each in retried):
        return kernel
    return None


def find_retry(result: UpdateResult, rng: np.random.Generator) -> Retry | None:
    """Return the pair with the clearest imbalance, if the sampler repeats balanced attempts."""
    if not (kernel := _isolate_first_attempt(result.update, result.transitions)):
        return None
    follows_rejection = result.update.decisions is None
    decisions = find_decisions(kernel, result.update.steps)
    pairs = _collect_pairs(kernel, decisions, result.transitions)
    if not (pairs and all(pair.is_balanced for pair in pairs)):
        return None

    def measure_retry(pair: Pair, attempt_count: int) -> Retry:
        at_start, at_end = (
            _estimate_kept_probability(kernel, move.start, attempt_count, rng)
            for move in (pair.forward, pair.reverse)
        )
        return Retry(kernel, decisions, pair, (at_start, at_end), follows_rejection)

    clearest = max(pairs, key=lambda pair: abs(measure_retry(pair, ROUGH_ATTEMPTS).log_imbalance))
    return measure_retry(clearest, PRECISE_ATTEMPTS)


def _create_first_attempt_kernel(
    update: Update, transitions: Sequence[Transition]
) -> FirstAttemptKernel:
    kernel = update.kernel
    all_counts = [transition.trace.counts for transition in transitions]
    sites = {site for counts in all_counts for site in counts}
    attempt_counts = {site: min(counts.get(site, 0) for counts in all_counts) for site in sites}
    ignored_sites = update.decisions or [site for site in sites if not attempt_counts[site]]
    return FirstAttemptKernel(
        kernel.function,
        kernel.options,
        kernel.target,
        sites=kernel.sites,
        cost=kernel.cost,
        base=kernel,
        attempt_counts=attempt_counts,
        ignored_sites=ignored_sites,
    )


def _is_restart(kernel: FirstAttemptKernel, transition: Transition) -> bool:
    """Return whether the step ends where a new one on the remaining variates would."""
    first_attempt = {site: kernel.attempt_counts[site] or 1 for site in transition.trace.counts}
    restarted = kernel.base.run_step(transition.start, transition.script.skip_values(first_attempt))
    return kernel.is_same_point(restarted.output, transition.trace.output)


def _is_redraw(kernel: FirstAttemptKernel, transition: Transition) -> bool:
    """Return whether only one proposal is inside the support, and zero noise avoids the retry."""
    trace = transition.trace
    path = kernel.get_path(transition.start, trace)
    is_single = sum(kernel.target.log_density(point) > -math.inf for point in path) <= 1
    no_noise = {site: 0.0 for site, count in kernel.attempt_counts.items() if count}
    quiet_trace = kernel.base.run_step(transition.start, transition.script.override_sites(no_noise))
    return is_single and not kernel.is_retried(quiet_trace)


def _collect_pairs(
    kernel: Kernel, decisions: Decisions, transitions: Sequence[Transition]
) -> list[Pair]:
    pairs = []
    for transition in (each for each in transitions if each.weight > 1):  # Those in the bulk.
        script = transition.script.override_sites(decisions)
        pair, _ = find_pair(kernel, transition.start, script, decisions)
        if pair and abs(pair.log_ratio) < MAX_LOG_RATIO:
            pairs.append(pair)
        if len(pairs) == CANDIDATE_PAIRS:
            break
    return pairs


def _estimate_kept_probability(
    kernel: FirstAttemptKernel, start: Floats, attempt_count: int, rng: np.random.Generator
) -> float:
    traces = (kernel.base.run_step(start, Script(rng)) for _ in range(attempt_count))
    return max(sum(not kernel.is_retried(trace) for trace in traces), 1) / attempt_count
