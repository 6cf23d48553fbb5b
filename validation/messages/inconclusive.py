"""Why a run neither passed nor failed, and what would decide it. Advice must be able to work."""

import math

from mcparity.core.errors import format_names
from mcparity.validation import thresholds
from mcparity.validation.compare import Comparison
from mcparity.validation.pipeline import CheckResult, Status
from mcparity.validation.records import Cause, Difference, Finding, ReferenceDefect, sort_by_abs_z
from mcparity.validation.reference.reference import Reference
from mcparity.validation.runs.context import EXTENDED_INVARIANCE, CheckContext
from mcparity.validation.statistics.sample import LOG_DENSITY

MISSED_MODE = ReferenceDefect(
    "runs keep finding modes that it lacks",
    "Break the symmetry between the modes, with an ordered transform or tighter priors.",
)
SHORT_REFERENCE = ReferenceDefect(
    "it is too short for so close a comparison", "Let the run go on to its end."
)
_RUN_ALL_ADVICE = "To run every case to its end, name the models or cases with --model or --case."
NOT_RUN = Finding(Cause.NOT_RUN, "The sampler failed or hung on another case.", _RUN_ALL_ADVICE)
SCREENED = Finding(
    Cause.FIRST_LOOK,
    "A short run here shows nothing, and the sampler failed or hung on another case.",
    _RUN_ALL_ADVICE,
)
UNREPEATED_DIFFERENCE = Finding(
    Cause.UNCONFIRMED,
    "It differed from the reference, but a rerun on fresh seeds did not confirm that.",
    "Run it again with another --seed.",
)
_CURVATURE_ADVICE = (
    "Take smaller steps, or reparameterise the model so that its curvature varies less."
)
_MARKOV_ADVICE = (
    "Its invariance was not tested, since a replay did not show that `start` is its whole state. "
    "If it is, declare markov=true."
)
_BUDGET_SAFETY_FACTOR = 2.0  # A sampler stops once it is decided, so a generous budget is free.
# The share of a tail's mass that must be missing for a message, by whether steps diverged.
_MIN_MISSING_SHARES = {False: 0.75, True: 0.25}


def describe_reference_defect(defect: ReferenceDefect) -> Finding:
    reason = f"The reference cannot be trusted: {defect.reason}."
    return Finding(Cause.REFERENCE, reason, defect.advice)


def describe_uneven_weights(pareto_k: float, subject: str = "A few draws") -> Finding:
    evidence = f"Pareto k is {pareto_k:.2f}, where at most {thresholds.MAX_PARETO_K} can be trusted"
    if math.isinf(pareto_k):
        evidence = "they are too few to estimate Pareto k"
    return Finding(
        Cause.WEIGHTS,
        f"{subject} hold most of the weight: {evidence}.",
        "Draw from a proposal that is nearer the posterior, and has heavier tails than it.",
    )


def describe_weak_drift(difference: Difference) -> Finding:
    return Finding(
        Cause.UNCONFIRMED,
        "Started from exact draws, its chains seem to leave the posterior: "
        f"{difference.format_description()}. That is short of the evidence that a fail needs.",
        "Run it again with another --seed, or with larger steps.",
    )


def describe_unproven_drift(difference: Difference, is_program: bool) -> Finding:
    reason = (
        "Started from exact draws, its chains leave the posterior: "
        f"{difference.format_description()}."
    )
    if is_program:
        return Finding(
            Cause.UNCONFIRMED,
            f"{reason} That is a bug if its last draw is its whole state, which a program cannot "
            "be tested for.",
            "If it is, declare markov=true. If it warms up or keeps other state, declare warmup=N.",
        )
    return Finding(
        Cause.WARM_UP,
        f"{reason} A replay shows that its kernel changes later, so this may be a warm-up.",
        "If it is, declare its length with warmup=N.",
    )


def describe_warmup(step_count: int) -> Finding:
    warmup = int((1 - thresholds.LATE_SHARE) * step_count)
    return Finding(
        Cause.WARM_UP,
        "It seems to warm up: its early draws are off, and the end of a long run is not.",
        f"Declare the steps that it needs, as in warmup={warmup}. If its warm-up is a share of "
        "`steps`, do that before the first draw that it returns.",
    )


def describe_open_suspicion(context: CheckContext, suspicion: CheckResult) -> Finding:
    """Return the finding for a suspicion that reruns neither confirmed nor refuted."""
    if suspicion.finding and suspicion.check != "agreement":
        return suspicion.finding
    if not context.observation.convergence.has_converged:
        return describe_unconverged(context)
    reason = f"{suspicion.reason} Reruns on fresh seeds neither confirmed nor refuted that."
    return Finding(Cause.UNCONFIRMED, reason, "Run it again with a larger --max-draws.")


def describe_sticky(context: CheckContext) -> Finding:
    if not context.observation.convergence.has_converged:
        return describe_unconverged(context)
    behaviour = "chains stick for long stretches"
    advice = "Give the proposal heavier tails than the target."
    if context.profile.is_weighted:
        behaviour = "weights have a heavy tail"
    if context.observation.cost.gradient_calls:
        advice = _CURVATURE_ADVICE
    reason = f"Its {behaviour}, so its error is larger than it looks."
    return Finding(Cause.STICKY, reason + _describe_evidence(context), advice)


def describe_unconverged(context: CheckContext) -> Finding:
    observation = context.observation
    evidence = _describe_evidence(context)
    if observation.comparison.draws.chain_count < 2:
        reason = f"There is a single chain, so R-hat cannot be computed.{evidence}"
        return Finding(Cause.SINGLE_CHAIN, reason, "Run four or more, from different starts.")
    if (weights := observation.weights).calls:
        reason = (
            f"Its calls have not converged in {observation.draw_count:,} draws: the weights' ESS "
            f"is {weights.ess:,.0f}, and the calls' answers spread by {weights.spread:.2g} sd."
        )
        advice = "Bring the proposal closer to the posterior."
        return Finding(Cause.WEIGHTS, reason + evidence, advice)
    reason = (
        f"The chains have not mixed in {observation.draw_count:,} draws: "
        f"{observation.convergence.failure_message}{evidence}"
    )
    return Finding(Cause.SLOW, reason, _advise_on_mixing(context))


def describe_undecided(context: CheckContext) -> Finding:
    """Return the finding for draws that neither agree with the reference nor differ from it."""
    observation = context.observation
    comparison = observation.comparison
    tolerance = context.settings.tolerance
    evidence = _describe_evidence(context)
    if not observation.convergence.has_converged:
        return Finding(Cause.SLOW, f"The chains have not converged.{evidence}")
    options = [*_suggest_more_draws(context), *_suggest_tolerance(context)]
    advice = ", or ".join(options) and f"To settle it, {', or '.join(options)}."
    widest = max(comparison.differences, key=lambda difference: difference.min_tolerance)
    if comparison.reference_min_tolerance > tolerance and widest.reference_error > widest.error / 2:
        reason = "The reference has too few effective draws, so its error exceeds this tolerance."
        remedy = "Give more draws as --reference, or reparameterise the model to help NUTS."
        return Finding(Cause.REFERENCE, reason + evidence, advice or remedy)
    reason = (
        f"Too few draws to decide: {observation.draw_count:,} gave an ESS of {comparison.ess:,.0f}."
    )
    required_draws = observation.draw_count * comparison.estimate_growth_factor(tolerance)
    if not context.is_file and required_draws < context.runs.budget.max_draws:
        reason = "Its difference from the reference is too close to the tolerance to decide."
    return Finding(Cause.TOO_FEW_DRAWS, reason + evidence, advice or "Make the sampler mix faster.")


def describe_progress(comparison: Comparison, is_approximate: bool) -> str:
    """Return a sentence, with a leading space, on how close the draws are so far."""
    if comparison.max_abs_z > comparison.significance_threshold and not is_approximate:
        return f" So far {sort_by_abs_z(comparison.differences)[0].format_description()}."
    if math.isfinite(comparison.min_tolerance):
        return f" So far it agrees within {comparison.min_tolerance:.2g} sd."
    return ""


def describe_omitted_statistics(comparison: Comparison, reference: Reference) -> list[str]:
    """Return a sentence for each kind of statistic that these draws could not be compared on."""
    triple_limit = thresholds.MAX_TRIPLE_QUANTITIES
    names_by_reason = {
        "The mean and sd are not compared where tails are too heavy to estimate them": [
            name for name in comparison.names if name not in reference.scalings.moments
        ],
        "Quantiles are not compared where rounding blurs them": [
            f"{statistic.level:.1%} of {statistic.names[0]}"
            for statistic in comparison.excluded_statistics
            if statistic.names != (LOG_DENSITY,)
        ],
        f"Three-way moments cover the first {triple_limit} quantities, and not": [
            name for name in reference.dependence.names[triple_limit:] if name in comparison.names
        ],
    }
    return [f"{why}: {format_names(names)}." for why, names in names_by_reason.items() if names]


def round_up(value: float) -> float:
    """Return `value` rounded up to two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(value / unit) * unit:.2g}")


def _describe_evidence(context: CheckContext) -> str:
    """Return the progress and, for a kernel that is invariant, the tail that it misses most."""
    observation = context.observation
    text = describe_progress(observation.comparison, context.profile.is_approximate)
    if context.get_status(EXTENDED_INVARIANCE) is not Status.PASS:
        return text
    text += (
        " Its kernel is right, as far as the invariance test shows: chains started from exact "
        "draws stayed at the posterior."
    )
    min_share = _MIN_MISSING_SHARES[observation.divergences > 0]
    missed_tails = [
        each
        for each in observation.comparison.differences
        if each.missing_tail_share > min_share and each.of != (LOG_DENSITY,)
    ]
    if missed_tails:
        tail = max(missed_tails, key=_weigh_missed_tail)
        text += f" But its own chains miss a tail: {tail.format_description(include_z=False)}."
    if observation.divergences:
        text += f" {observation.divergences:,} of its steps diverged."
    return text


def _weigh_missed_tail(difference: Difference) -> float:
    return difference.missing_tail_share * (difference.missing_tail_share + abs(difference.value))


def _advise_on_mixing(context: CheckContext) -> str:
    observation = context.observation
    profile = context.profile
    sentences = ["Tune the step, or look for chains stuck in a tail or in another mode."]
    if observation.divergences:
        sentences = [_CURVATURE_ADVICE]
    if context.is_file:
        sentences = ["Look for chains stuck in a tail or in another mode."]
    # The ESS of chains in separate regions says nothing of how long they would take to meet.
    may_meet = observation.convergence.r_hat <= thresholds.RELAXED_R_HAT
    if may_meet or observation.draw_count < thresholds.PILOT_DRAWS:
        options = _suggest_more_draws(context, _BUDGET_SAFETY_FACTOR)
        sentences += [f"Or {option}." for option in options]
    is_classified = profile.is_markov or profile.is_unproven or profile.is_costly
    if profile.can_probe and not (is_classified or context.runs.sampler.traits.warmup):
        sentences.append(_MARKOV_ADVICE)
    return " ".join(sentences)


def _suggest_more_draws(context: CheckContext, safety_factor: float = 1.0) -> list[str]:
    """Suggest more draws only if they are within the limits and could decide the run."""
    observation = context.observation
    comparison = observation.comparison
    tolerance = context.settings.tolerance
    growth = safety_factor * max(comparison.estimate_growth_factor(tolerance), 1.2)
    draw_count = growth * observation.draw_count
    is_limited = comparison.reference_min_tolerance > tolerance
    if not math.isfinite(draw_count) or (is_limited and observation.convergence.has_converged):
        return []
    if context.is_file:
        draw_count = round_up(thresholds.ESS_SAFETY_FACTOR * draw_count)
        return [f"give it about {draw_count:,.0f} draws in all"]
    budget = context.runs.budget
    draw_count = round_up(_BUDGET_SAFETY_FACTOR * draw_count)
    has_room = context.settings.required_ess <= budget.max_ess
    if has_room and budget.max_draws < draw_count <= budget.max_usable_draws:
        return [f"give it --max-draws {draw_count:.0f}"]
    return []


def _suggest_tolerance(context: CheckContext) -> list[str]:
    comparison = context.observation.comparison
    tolerance, is_approximate = context.criteria
    required = max(comparison.min_tolerance, math.sqrt(thresholds.PASS_ESS / comparison.ess))
    is_biased = comparison.max_abs_z > comparison.significance_threshold and not is_approximate
    if is_biased or not math.isfinite(required):
        return []
    # A file stays as it is. A sampler's draws change with the tolerance, and need some room.
    suggested = round_up(1.2 * max(required, comparison.reference_min_tolerance))
    if context.is_file:
        suggested = round_up(1.02 * required)
    if tolerance < suggested <= thresholds.MAX_TOLERANCE:
        return [f"pass --tolerance {suggested:g}"]
    return []
