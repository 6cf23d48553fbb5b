"""Which family a sampler seems to belong to, from its calls."""

from mcparity.validation.runs.profile import SamplerProfile

_MAX_LANGEVIN_GRADIENTS = 4.5  # Per draw. MALA needs one, and up to four if it recomputes them.
_MAX_RANDOM_WALK_CALLS = 2.5  # Per draw. A random walk needs one, or two.
_MIN_SLICE_CALLS = 4.0  # Per draw and coordinate. Stepping out takes three to six.


def infer_families(profile: SamplerProfile) -> list[str]:
    """Return the likeliest family first. It is empty for a random walk, and if nothing is known."""
    never_rejects = profile.move_rate > 0.99
    has_many_calls = profile.density_calls > _MAX_RANDOM_WALK_CALLS
    is_kernel = profile.is_markov or profile.is_unproven
    is_slice_like = is_kernel and never_rejects and profile.density_calls > 1.1
    has_slice_calls = profile.density_calls > _MIN_SLICE_CALLS * profile.dim
    rules: tuple[tuple[bool, list[str]], ...] = (
        (profile.is_weighted, ["weighted"]),
        (profile.form == "stan", ["Stan"]),
        (profile.gradient_calls > _MAX_LANGEVIN_GRADIENTS, ["Hamiltonian"]),
        (profile.gradient_calls > 0, ["Langevin", "Hamiltonian"]),
        (profile.is_ensemble, ["ensemble"]),
        (is_slice_like and profile.uses_terms, ["elliptical slice", "slice"]),
        (is_slice_like and has_slice_calls, ["slice", "elliptical slice"]),
        (is_slice_like, ["Metropolis", "elliptical slice", "slice"]),
        (is_kernel or not profile.density_calls, []),
        (never_rejects and has_many_calls, ["SMC", "ensemble"]),  # Its rows are particles,
        (never_rejects, ["ensemble"]),  # or walkers.
        (has_many_calls and profile.uses_terms, ["tempering", "SMC"]),
        (has_many_calls, ["tempering", "ensemble", "SMC"]),
    )
    return next((families for is_match, families in rules if is_match), [])
