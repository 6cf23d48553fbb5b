"""The likeliest causes of a failure that has no counterexample, from what the sampler did."""

from dataclasses import dataclass

from mcparity.validation.audit.conclusions import AuditEvidence
from mcparity.validation.messages.families import infer_families
from mcparity.validation.runs.profile import SamplerProfile

MAX_CAUSES = 3
_MAX_MOVE_RATE = 0.99  # Above this, a sampler never repeats a draw.
_POPULATION_FAMILIES = ("tempering", "ensemble", "SMC")  # Their calls hardly tell them apart.

_CAUSES_BY_FAMILY = {
    "Metropolis": ["only accepted draws are stored, since it never repeats one"],
    "Hamiltonian": [
        "momenta are drawn for another mass matrix than the kinetic energy uses",
        "a leapfrog step's two halves differ",
        "the accept step is missing, or a NaN passes it",
    ],
    "NUTS": [
        "subtrees are not checked for U-turns, or with the wrong ends",
        "a draw is taken from a subtree that was rejected",
        "the points of a subtree are given the wrong weights",
    ],
    "Langevin": [
        "the Hastings term is missing, inverted, or has another step size than the proposal",
        "a NaN ratio counts as an accept",
        "the gradient goes stale after a rejection",
    ],
    "slice": [
        "the bracket is not placed at random, or steps out from stale ends",
        "the bracket shrinks on the wrong side, or doubling lacks its acceptance test",
        "the level is not the current log density plus the log of a new uniform",
    ],
    "elliptical slice": [
        "the level is taken of the joint density, where it should be of the likelihood alone",
        "the bracket of angles is not placed at random",
        "the ellipse has another centre or covariance than the prior",
    ],
    "ensemble": [
        "a stretch or snooker move's exponent is not dim - 1, or its norm is wrong",
        "the stretch is not drawn in proportion to 1 / sqrt(z)",
        "a walker is its own partner, or all move against each other's old positions",
    ],
    "tempering": [
        "a swap overwrites a replica, or leaves its log density behind",
        "the swap ratio is inverted, or tempers another term than the replicas do",
        "a hot replica's draws are returned",
    ],
    "SMC": [
        "the last weights are dropped",
        "weights use the temperature, and not its increment",
        "particles are resampled without their log densities, or moved at another temperature",
    ],
    "weighted": [
        "the proposal's density is left out of the weights, or is not the one drawn from",
        "the second value is not the log of each draw's weight",
        "draws are resampled and keep their weights",
    ],
    "Stan": [
        "a variance or a precision stands where Stan takes an sd",
        "a prior or a bound differs from the model's",
        "a prior on a transformed parameter lacks its Jacobian",
    ],
}
_CAUSES_BY_PATTERN = {
    "too wide": ["the acceptance test is too lenient", "a term is dropped"],
    "too narrow": ["the acceptance ratio is raised to a power", "a tail or mode is never reached"],
    "shifted": ["an asymmetric or log-scale proposal lacks its Hastings term or Jacobian"],
    "thin in the tails": [
        "proposals or states are cut off at some distance",
        "the proposal's tails are lighter than the posterior's",
    ],
    "heavy in the tails": ["some proposals are accepted without a test"],
    "wrong in how parameters go together": [
        "parameters are updated against stale values of each other, or stored out of step"
    ],
    "misshapen": ["a proposal is clipped or redrawn with no correction", "draws are rounded"],
    "in the wrong place": [
        "the chains sit in a minor mode, so start them from `start`",
        "a term of the density is dropped",
    ],
}
_NOISY_CAUSES = [
    "the noisy estimate at the current point is made again, and not kept from its acceptance",
    "the estimate is unbiased for the log density, where it must be for the density",
]
_RESAMPLING_CAUSES = [
    "the resampling weights lack the proposal's density, or are not exponentiated",
    "draws are resampled without replacement, or from too few particles",
]


@dataclass(frozen=True)
class Symptoms:
    """What is known of a run that failed."""

    profile: SamplerProfile
    pattern: str
    audit: AuditEvidence
    is_at_bound: bool = False
    is_multimodal: bool = False


def select_causes(symptoms: Symptoms) -> list[str]:
    """Return at most MAX_CAUSES causes, with those that rest on a direct observation first."""
    profile = symptoms.profile
    audit = symptoms.audit
    families = infer_families(profile)
    family = next(iter(families), "")
    if family == "Hamiltonian" and audit.has_many_decisions:
        family = "NUTS"
    if family == "Metropolis" and audit.has_many_decisions:
        family = "slice"
    is_walk = profile.form == "python" and not family and not audit.resamples
    has_state = profile.can_probe and profile.uses_start and not profile.is_markov
    has_own_density = profile.form == "python" and profile.can_probe and not profile.density_calls
    rules: tuple[tuple[bool, list[str]], ...] = (
        (profile.form == "file", ["the draws come from another model, priors or data"]),
        (symptoms.is_multimodal, ["one of the modes is missed, or gets the wrong weight"]),
        (audit.has_noisy_density, _NOISY_CAUSES),
        (audit.resamples and not profile.is_weighted, _RESAMPLING_CAUSES),
        (has_own_density, ["its own arithmetic differs from the model's density"]),
        (family in _POPULATION_FAMILIES, _interleave_causes(families)),
        (bool(family), _CAUSES_BY_FAMILY.get(family, [])),
        (is_walk and has_state and audit.has_hidden_state, [_describe_state(profile)]),
        (is_walk and symptoms.is_at_bound, ["near a bound, proposals are redrawn or clipped"]),
        (family in ("", "Metropolis"), _CAUSES_BY_PATTERN[symptoms.pattern]),
    )
    return [cause for is_match, causes in rules if is_match for cause in causes][:MAX_CAUSES]


def _interleave_causes(families: list[str]) -> list[str]:
    """Return each family's first cause, then each one's second, and so on."""
    rows = zip(*(_CAUSES_BY_FAMILY[family] for family in families), strict=False)
    return [cause for row in rows for cause in row]


def _describe_state(profile: SamplerProfile) -> str:
    if profile.move_rate > _MAX_MOVE_RATE:
        return "proposals are stored in place of the chain's states"
    return "adaptation never stops, or other state carries over from one step to the next"
