"""Stan's NUTS through CmdStan, on a built-in model's program or on the user's own.

It cannot resume, so each `advance` is a new run with its own warm-up.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numba
import numpy as np

from mcparity.core.arrays import Floats
from mcparity.core.columns.matching import match_columns
from mcparity.core.columns.source import DrawSource
from mcparity.core.errors import InputError, format_names
from mcparity.core.names import format_element_names, infer_variable_shapes
from mcparity.models import protocols
from mcparity.samplers.adapters.stan_programs import (
    compile_program,
    format_locations,
    parse_declarations,
    select_declared_data,
    suppress_logging,
)
from mcparity.samplers.backends.options import NutsOptions
from mcparity.samplers.faults import Fault
from mcparity.samplers.protocol import Problem

_CLOCK_RESOLUTION_SECONDS = 0.001  # Stan truncates its times to milliseconds.


@dataclass(frozen=True)
class StanState:
    problem: Problem
    name: str
    source: str
    model: Any  # A `cmdstanpy.CmdStanModel`.
    data: dict[str, Any]
    inits: list[dict[str, Any]]
    rng: np.random.Generator


@dataclass(frozen=True)
class Stan(NutsOptions):
    """CmdStan's NUTS on the model's built-in Stan program. Its options are `NutsOptions`."""

    max_draws: ClassVar[int] = 600_000
    continues: ClassVar[bool] = False

    def get_program(self, problem: Problem) -> tuple[str, str, dict[str, Any]]:
        """Return the program's display name, source and data."""
        if not isinstance(problem.model, protocols.HasStan):
            raise InputError(
                "This model has no Stan program. Write one, and pass --sampler program.stan."
            )
        return "The model's Stan program", *problem.model.get_stan_program()

    def prepare(self, problem: Problem, starts: Floats, rng: np.random.Generator) -> StanState:
        """Compile the program, and convert the data and `starts` to Stan's format."""
        name, source, model_data = self.get_program(problem)
        data = select_declared_data(source, name, model_data)
        problem.meter.has_read_data = True
        problem.meter.exclude_mode_search()
        with problem.meter.compiling():
            model = compile_program(source, name)
        return StanState(
            problem, name, source, model, data, _build_inits(problem, source, starts), rng
        )

    def advance(self, state: StanState, steps: int) -> tuple[Floats, StanState]:
        """Run Stan, warm-up included, and return the draws `[chains, steps, dim]`."""
        meter = state.problem.meter
        # Only Stan's own clock counts: not its start-up, cmdstanpy's parsing or our conversion.
        with (
            meter.exclude_overhead(),
            TemporaryDirectory(prefix="mcparity-") as output_directory,
            suppress_logging(),
        ):
            fit = self._run_chains(state, steps, output_directory)
            stan_seconds = read_elapsed_seconds(Path(output_directory))
            columns = dict(zip(fit.column_names, fit.draws(inc_warmup=True).T, strict=True))
            # Stan also evaluates the start of each trajectory.
            meter.count_gradients(int((1 + columns["n_leapfrog__"]).sum()))
            columns = {name: values[:, self.tune :] for name, values in columns.items()}
            meter.divergences += int(columns["divergent__"].sum())
            draws = _convert_to_draws(DrawSource(state.name, columns, index_base=1), state.problem)
        meter.overhead_seconds -= stan_seconds
        return draws, state

    def _run_chains(self, state: StanState, steps: int, output_directory: str) -> Any:
        try:
            return state.model.sample(
                state.data,
                chains=len(state.inits),
                parallel_chains=numba.config.NUMBA_NUM_THREADS,
                seed=int(state.rng.integers(1, 2**31 - 1)),
                inits=state.inits,
                iter_warmup=self.tune,
                iter_sampling=steps,
                save_warmup=True,
                adapt_delta=self.target_accept,
                sig_figs=17,
                refresh=steps + self.tune,
                output_dir=output_directory,
                show_progress=False,
            )
        except RuntimeError as error:
            raise _create_runtime_fault(format_locations(str(error), state.source)) from None


@dataclass(frozen=True)
class UserStanProgram(Stan):
    """CmdStan's NUTS on the user's program `source`, which messages call `name`."""

    name: str = ""
    source: str = ""

    def get_program(self, problem: Problem) -> tuple[str, str, dict[str, Any]]:
        return self.name, self.source, problem.target.data


def read_elapsed_seconds(output_directory: Path) -> float:
    """Return the duration of a run by Stan's own clock, warm-up included.

    Parameters
    ----------
    output_directory
        It has one CSV file per chain. Each chain started when one of `NUMBA_NUM_THREADS` workers
        was free, so the duration is that of the worker that finished last.
    """
    worker_seconds = np.zeros(numba.config.NUMBA_NUM_THREADS)
    csv_files = sorted(output_directory.glob("*.csv"), key=lambda path: (len(path.name), path.name))
    for csv_file in csv_files:
        footer = csv_file.read_bytes().rpartition(b"Elapsed Time:")[2]
        (total,) = re.findall(rb"(\S+) seconds \(Total\)", footer)
        worker_seconds[worker_seconds.argmin()] += max(float(total), _CLOCK_RESOLUTION_SECONDS)
    return float(worker_seconds.max())


def _build_inits(problem: Problem, source: str, starts: Floats) -> list[dict[str, Any]]:
    """Return each chain's initial values for the parameters that both the model and `source` have.

    Stan draws the initial values of any others.
    """
    names = protocols.get_parameter_names(problem.model)
    declarations = parse_declarations(source, "parameters")
    values = dict(zip(names, protocols.evaluate_quantities(problem.model, starts.T), strict=False))
    inits: list[dict[str, Any]] = [{} for _ in starts]
    for name, shape in infer_variable_shapes(names).items():
        if name not in declarations:
            continue
        chain_values = np.array(
            [values[element] for element in format_element_names(name, shape)]
        ).T
        # An array of one element may correspond to a scalar, on either side.
        if chain_values.shape[1] <= 1:
            shape = (1,) * len(declarations[name])
        for init, value in zip(inits, chain_values, strict=True):
            init[name] = value.reshape(shape)
    return inits


def _convert_to_draws(source: DrawSource, problem: Problem) -> Floats:
    names = protocols.get_parameter_names(problem.model)
    try:
        column_names = match_columns(source, names, {}).columns
    except InputError:
        column_names = {}
    if missing_names := [name for name in names if name not in column_names]:
        available_names = (name for name in source.columns if not name.endswith("__"))
        raise InputError(
            f"{source.name} has no {format_names(missing_names)}, but "
            f"{format_names(available_names)}. Use the model's names and shapes, in generated "
            "quantities if need be."
        )
    values = np.array([source.columns[column_names[name]] for name in names])
    return np.moveaxis(protocols.convert_to_points(problem.model, values), 0, -1)


def _create_runtime_fault(output: str) -> Fault:
    """Extract Stan's message from cmdstanpy's `output`, which also lists commands and files."""
    message = " ".join(output.partition("Command and output files")[0].split()[3:])
    message = message[:300] or "it gave no reason"
    advice = "Check that its declarations fit the model's data, shapes and bounds."
    return Fault("raised", f"Stan stopped: {message.rstrip('.')}.", advice)
