"""Two properties of a sampler that explain a failed calibration, tested on the case's data."""

from dataclasses import dataclass, replace

from mcparity.core.arrays import Floats
from mcparity.models.density import BatchDensity
from mcparity.models.model import Case
from mcparity.samplers.faults import Fault
from mcparity.samplers.protocol import Problem
from mcparity.samplers.runner import ChainRunner
from mcparity.samplers.sampler_adapter import SamplerAdapter
from mcparity.validation import thresholds
from mcparity.validation.diagnostics.replay import has_no_hidden_state, has_no_warmup
from mcparity.validation.settings import create_rng

_PROBE_STEP_COUNT = 250


@dataclass(frozen=True)
class SamplerBehaviour:
    is_markov: bool = False  # A replay shows no hidden state and no warm-up.
    reads_data: bool = True  # Through `target.data`, the density or the PyMC model.


def observe_behaviour(case: Case, sampler: SamplerAdapter, seed: int) -> SamplerBehaviour:
    """Test whether `sampler` is a Markov kernel on `case`, and whether it reads the data."""
    rng = create_rng(seed, "behaviour")
    problem = Problem.from_model(case.model)
    meter = problem.meter

    class RecordingDensity(BatchDensity):
        def __call__(self, points: Floats) -> Floats:
            meter.has_read_data = True
            return super().__call__(points)

    try:
        recording_problem = replace(problem, density=RecordingDensity(**vars(problem.density)))
        chains = ChainRunner(recording_problem, sampler.apply_case_defaults(case), rng)
        starts = problem.modes.draw_starts(thresholds.PROBING_CHAINS, rng).T
        is_markov = has_no_hidden_state(chains, starts, rng) and has_no_warmup(
            chains, starts, thresholds.CALIBRATION_WARMUP, rng
        )
        chains.extend_chains(_PROBE_STEP_COUNT)
    except Fault:
        return SamplerBehaviour()
    return SamplerBehaviour(is_markov, meter.has_read_data or meter.density_calls > 0)
