"""`animate`: a GIF of chains exploring a posterior."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.errors import InputError
from mcparity.core.options import require_count
from mcparity.execution.executor import open_serial_runner
from mcparity.execution.processes import TaskFailure
from mcparity.execution.progress import Progress
from mcparity.inputs.cases import resolve_single_case
from mcparity.inputs.local_modules import share_local_modules
from mcparity.inputs.samplers import is_user_spec, resolve_single_sampler
from mcparity.inputs.starts import Starts, resolve_chains_and_starts
from mcparity.io.atomic import write_file_atomically
from mcparity.models.model import Case, TutorialSettings
from mcparity.reporting.plots.animation import render_gif
from mcparity.samplers.faults import Fault
from mcparity.samplers.protocol import Problem
from mcparity.samplers.runner import ChainRunner
from mcparity.samplers.sampler_adapter import SamplerAdapter
from mcparity.studies.readers.data_source import create_data_source
from mcparity.validation.settings import create_rng

MAX_FRAMES = 150
MAX_STEPS = 1_000_000
_DEFAULT_TUTORIAL = TutorialSettings({}, chain_count=3, step_count=10_000, start_ranges={})


@share_local_modules()
def animate(
    model: Any = "normal",
    sampler: Any = "metropolis",
    *,
    out: str | Path,
    case: str | None = None,
    data: Any = None,
    columns: Mapping[str, str] | None = None,
    recode: Mapping[str, float] | None = None,
    subject: object = None,
    chains: int | None = None,
    steps: int | None = None,
    starts: Starts = None,
    frames: int = MAX_FRAMES,
    width: int = 900,
    seed: int = 0,
    progress: bool | None = None,
) -> Path:
    """Write a GIF that shows the chains' paths on the left, and the density on the right.

    On a tutorial case, `chains`, `steps` and `starts` default to the tutorial's settings.

    Parameters
    ----------
    model
        A model with one or two parameters, as for `sample`.
    sampler
        A sampler SPEC or object.
    out
        The output path, with the suffix `.gif`.
    case
        The name of a built-in case. The default is `tutorial`.
    data
        Observations for a built-in model, instead of `case`.
    columns
        A mapping from each role, such as `choice`, to the name of its column in `data`.
    recode
        A mapping from labels in `data` to numbers.
    subject
        The only subject of `data` to use.
    chains
        The number of chains.
    steps
        The number of steps per chain, including the initial point.
    starts
        One initial point for all chains, or one per chain.
    frames
        The maximum number of frames. Their iterations are log-spaced.
    width
        The image width in pixels.
    seed
        The random seed.
    progress
        True shows progress bars in a terminal or notebook, None logs the progress of long jobs
        only, and False prints nothing.

    Returns
    -------
    pathlib.Path
        The path of the GIF.

    Raises
    ------
    InputError
        If an argument is invalid, the model has over two parameters, or the sampler fails.
    """
    require_count("The number of frames", frames, 1, MAX_FRAMES)
    require_count("The width", width, 300, 2400)
    if Path(out).suffix.lower() != ".gif":
        raise InputError(f"{out} is not a GIF file name. Use the suffix .gif.")
    source = create_data_source(data, columns, subject, recode)
    if source and Path(out).resolve() in map(Path.resolve, source.files):
        raise InputError(
            f"{out} is an input, and the animation would replace it. Choose another --out."
        )
    resolved_case = resolve_single_case(model, case, source)
    adapter = resolve_single_sampler(sampler)
    traits = adapter.traits
    names = resolved_case.model.names
    rng = create_rng(seed, "animate")
    if len(names) > 2:
        raise InputError(f"The model has {len(names)} parameters. An animation shows one or two.")

    tutorial = resolved_case.tutorial or _DEFAULT_TUTORIAL
    if chains is None and (starts is None or np.ndim(starts) < 2):  # type: ignore[arg-type]
        chains = traits.chains if traits.is_ensemble else tutorial.chain_count
    if steps is None:
        steps = tutorial.step_count
    require_count("The number of steps", steps, 2, MAX_STEPS)
    if chains is not None:
        require_count("The number of chains", chains, 1, 256)
    if starts is None and tuple(tutorial.start_ranges) == names and not traits.is_ensemble:
        starts = _draw_tutorial_starts(resolved_case, tutorial, chains, rng)
    chain_count, start_points = resolve_chains_and_starts(names, traits, chains, steps, starts)
    task = partial(_sample_paths, resolved_case, adapter, chain_count, start_points, steps, rng)
    with open_serial_runner(is_isolated=is_user_spec(sampler)) as runner:
        paths = runner(task)
    if isinstance(paths, TaskFailure):
        raise InputError(f"{adapter.name} gave no draws. {paths.reason}")

    iterations = np.unique(np.geomspace(steps, 1, frames).round().astype(int)).tolist()
    description = ";  ".join(resolved_case.model.format_description()[:2])
    caption = f"{adapter.name} on {resolved_case.label}.  {description}"
    with Progress(progress) as display:
        gif = render_gif(paths, names, display.track_items("Frames", iterations), width, caption)
    write_file_atomically(Path(out), gif)
    return Path(out)


def _draw_tutorial_starts(
    case: Case, tutorial: TutorialSettings, chain_count: int | None, rng: np.random.Generator
) -> Floats | None:
    """Draw starts from `tutorial.start_ranges`. Return None if any log density is not finite."""
    points = np.array(
        [rng.uniform(*bounds, size=chain_count) for bounds in tutorial.start_ranges.values()]
    )
    if not np.isfinite(case.model.get_density()(points)).all():
        return None
    return points.T


def _sample_paths(
    case: Case,
    sampler: SamplerAdapter,
    chain_count: int,
    starts: Floats | None,
    step_count: int,
    rng: np.random.Generator,
) -> Floats:
    """Return each chain's path, including its initial point, as `[chains, steps, dim]`."""
    try:
        problem = Problem.from_model(case.model)
        runner = ChainRunner(problem, sampler.apply_case_defaults(case), rng, chain_count, starts)
        draws = runner.extend_chains(step_count - 1).get_draws()
    except Fault as fault:
        raise InputError(f"{fault.reason} {fault.advice}") from None
    return np.concatenate([runner.starts[:, None], draws.values], axis=1)
