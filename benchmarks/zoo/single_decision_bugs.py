"""The zoos' bugs that have one accept decision per update, with what an audit should say.

Each has its sampler, a part of the line of its accept decision, and the term that explains it.
"""

from benchmarks.zoo import plain_bugs, wrong_samplers
from benchmarks.zoo.families.catalog import FAULTY_SPECS, HELD_OUT_FAULTY_SPECS

_UNIFORM = "rng.random()"
_TERMS = {
    "no_hastings_term": "proposal",
    "inverted_hastings_term": "proposal",
    "no_jacobian": "proposal",
    "jacobian_with_wrong_sign": "proposal",
    "lopsided_proposal": "proposal",
    "step_follows_the_state": "proposal",
    "independence_without_proposal_ratio": "proposal",
    "sinks_to_zero": "proposal",
    "no_hastings_term_with_noise_in_advance": "proposal",
    "tempered_by_five_percent": "log-density",
    "log10_of_the_uniform": "log-density",
    "halved_ratio": "log-density",
    "jacobian_for_two_dimensions": "proposal",
    "kinetic_energy_not_halved": "proposal",
    "stops_at_first_u_turn": "reversibility",
    "step_follows_the_gradient": "reversibility",
}
_LINES = {"one_random_number": "np.log(u)", "no_hastings_term_with_noise_in_advance": "thresholds"}
_FAMILIES = ("hmc", "adapted_hmc", "persistent_hmc", "mala", "log_scale_walk")

_SAMPLERS = {
    sampler.__name__: sampler
    for sampler in wrong_samplers.FAULTY_SAMPLERS
    if sampler is not wrong_samplers.slice_centred_on_the_state
}
_SAMPLERS |= {
    f"plain: {sampler.__name__}": sampler
    for sampler in (
        plain_bugs.halved_ratio,
        plain_bugs.no_hastings_term,
        plain_bugs.clips_to_bounds,
    )
}
_SAMPLERS |= {
    name: spec
    for name, spec in (FAULTY_SPECS | HELD_OUT_FAULTY_SPECS).items()
    if name.partition(":")[0] in _FAMILIES
}
SINGLE_DECISION_BUGS = {
    name: (sampler, _LINES.get(name, _UNIFORM), _TERMS.get(name.rpartition(" ")[2]))
    for name, sampler in _SAMPLERS.items()
}
