"""What kind of sampler this is, measured once and by counts alone."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import default_rng

from mcparity.core.compilation import get_compilation_count
from mcparity.core.draws import Draws
from mcparity.samplers.faults import inspect_draws
from mcparity.samplers.runner import ChainRunner
from mcparity.validation import thresholds
from mcparity.validation.diagnostics.probe import get_pilot_steps, run_probe
from mcparity.validation.diagnostics.replay import has_no_hidden_state
from mcparity.validation.solved_case import SolvedCase
from mcparity.validation.thresholds import SHORT_CALL_STEPS

MAX_SETUP_CALLS = 2000  # Density calls before a first step. More make thousands of calls too slow.


@dataclass(frozen=True)
class SamplerProfile:
    """What a sampler was seen to do. The defaults describe draws that were made elsewhere.

    Attributes
    ----------
    form
        How the user gave it: "python", "command", "stan" or "file".
    can_probe
        Whether it can make short calls from starts of our choice.
    is_markov
        Whether short replays match, or it is declared to be a Markov kernel.
    is_unproven
        Whether it is a program, which takes no generator and so cannot be replayed.
    is_costly
        Whether each call has a set-up, such as compilation, that rules out thousands of calls.
    density_calls, gradient_calls
        Per draw.
    setup_calls
        Density calls per chain before its first draw, as in a warm-up.
    move_rate
        The share of steps that change the point.
    """

    form: str = "file"
    dim: int = 1
    is_approximate: bool = False
    is_ensemble: bool = False
    is_weighted: bool = False
    can_probe: bool = False
    is_markov: bool = False
    is_unproven: bool = False
    is_costly: bool = False
    uses_start: bool = True
    uses_terms: bool = False  # It calls the prior or the likelihood alone.
    density_calls: float = 0.0
    gradient_calls: float = 0.0
    setup_calls: float = 0.0
    move_rate: float = 0.0

    @property
    def calls_per_draw(self) -> float:
        """Density calls per draw, and at least 1."""
        return max(self.density_calls, 1.0)

    @property
    def is_tuned(self) -> bool:
        """Whether it warms up for long enough to undo a change of `target.scale`."""
        return self.setup_calls >= thresholds.TUNING_STEPS * self.calls_per_draw


def profile_sampler(
    chains: ChainRunner, solved: SolvedCase, rng: np.random.Generator
) -> SamplerProfile:
    """Measure the sampler of `chains`, which must not have made any draws yet."""
    sampler = chains.sampler
    profile = SamplerProfile(
        form=sampler.form,
        dim=chains.problem.target.dim,
        is_approximate=sampler.traits.approximate,
        is_ensemble=sampler.traits.is_ensemble,
        setup_calls=chains.cost.density_calls / chains.chain_count,
    )
    if not sampler.can_restart or sampler.is_back_end:
        return _profile_run(profile, chains, SHORT_CALL_STEPS * sampler.traits.continues)
    probed = _profile_short_calls(profile, chains, solved, rng)
    if probed is None:
        return _profile_run(profile, chains, get_pilot_steps(chains.chain_count))
    if probed.is_costly or probed.is_weighted:
        return probed
    probed = replace(probed, uses_start=probed.uses_start or _uses_start(chains, solved, rng))
    is_declared = sampler.traits.markov or sampler.traits.warmup
    if sampler.form == "command" and not is_declared:
        return replace(probed, is_unproven=True)
    return replace(probed, is_markov=has_no_hidden_state(chains, solved.reference_points, rng))


def _uses_start(chains: ChainRunner, solved: SolvedCase, rng: np.random.Generator) -> bool:
    """Test on many chains, since an independence sampler forgets most starts in one step."""
    if chains.traits.continues:
        return True
    starts = np.array_split(solved.draw_exact_starts(thresholds.PROBING_CHAINS, rng), 2)
    seed = rng.integers(2**63)
    first, second = (run_probe(chains, each, 2, default_rng(seed)) for each in starts)
    return not (first and second and np.array_equal(first.values, second.values))


def _profile_run(profile: SamplerProfile, chains: ChainRunner, step_count: int) -> SamplerProfile:
    """Profile a sampler that makes no short calls, by an ordinary run of `step_count` steps."""
    if not step_count:
        return profile
    warmup_cost = chains.cost
    chains.extend_chains(step_count)
    return replace(
        profile,
        is_weighted=bool(chains.log_weights),
        uses_terms=chains.problem.meter.term_calls > 0,
        density_calls=(chains.cost.density_calls - warmup_cost.density_calls) / chains.draw_count,
        gradient_calls=(chains.cost.gradient_calls - warmup_cost.gradient_calls)
        / chains.draw_count,
        move_rate=chains.move_statistics.acceptance_rate,
    )


def _profile_short_calls(
    profile: SamplerProfile, chains: ChainRunner, solved: SolvedCase, rng: np.random.Generator
) -> SamplerProfile | None:
    """Separate the calls per draw from those per call, by calls of two lengths."""
    meter = chains.problem.meter
    traits = chains.traits
    starts = solved.draw_exact_starts(2 * chains.chain_count, rng)
    starts = np.resize(starts, (2, chains.chain_count, profile.dim))
    seed = int(rng.integers(2**63))
    call_counts = [(meter.density_calls, meter.gradient_calls)]
    probes: list[Draws] = []
    for step_count in (6 * SHORT_CALL_STEPS, SHORT_CALL_STEPS):
        draws = run_probe(chains, starts[0], step_count, default_rng(seed))
        if draws is None:
            return None
        probes.append(draws)
        call_counts.append((meter.density_calls, meter.gradient_calls))
    compilation_count = get_compilation_count()
    from_other_starts = chains.run_from_starts(starts[1], SHORT_CALL_STEPS, default_rng(seed))
    is_recompiled = get_compilation_count() > compilation_count

    long_calls, short_calls = np.diff(call_counts, axis=0) / chains.chain_count
    density_calls, gradient_calls = np.maximum(long_calls - short_calls, 0) / (5 * SHORT_CALL_STEPS)
    setup_calls = short_calls[0] - SHORT_CALL_STEPS * density_calls
    has_costly_setup = is_recompiled or setup_calls > MAX_SETUP_CALLS + 50 * density_calls
    return replace(
        profile,
        can_probe=True,
        is_weighted=bool(meter.log_weights),
        is_costly=traits.costly or (has_costly_setup and not (traits.continues or traits.warmup)),
        uses_start=not np.array_equal(probes[1].values, from_other_starts.values),
        uses_terms=meter.term_calls > 0,
        density_calls=float(density_calls),
        gradient_calls=float(gradient_calls),
        setup_calls=profile.setup_calls + float(setup_calls),
        move_rate=inspect_draws(probes[0], chains.problem.transform.bounds).acceptance_rate,
    )
