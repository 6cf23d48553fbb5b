"""`cmd:` samplers: a program in any language, which requests densities and returns draws."""

import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import stanio

from mcparity.core.arrays import Floats
from mcparity.core.options import require_positive
from mcparity.models.target import DensityTarget, Target
from mcparity.samplers.adapters.function import FunctionSampler, FunctionState
from mcparity.samplers.adapters.program import ExternalProcess
from mcparity.samplers.protocol import Problem

_SLOWDOWN_FACTOR = 20  # The timeout grows by this multiple of a chain's predicted duration.
# The program may make `_MAX_REQUESTS + _MAX_REQUESTS_PER_STEP * steps` requests without a draw.
_MAX_REQUESTS = 1_000_000
_MAX_REQUESTS_PER_STEP = 200
_PROTOCOL_KEYWORDS = (b"density", b"gradient", b"draw")


@dataclass(frozen=True)
class CommandOptions:
    """The options of a `cmd:` sampler.

    Parameters
    ----------
    patience
        The timeout in seconds: how long the program may run without a request or a draw.

    Raises
    ------
    InputError
        If `patience` is not finite and positive.
    """

    patience: float = 60.0

    def __post_init__(self) -> None:
        require_positive(patience=self.patience)


class CommandSession:
    """A sampler function implemented by an external program, which starts on the first call."""

    def __init__(self, argv: Sequence[str], working_directory: str, timeout_seconds: float) -> None:
        self._argv = argv
        self._working_directory = working_directory
        self._timeout_seconds = timeout_seconds
        self._program: ExternalProcess | None = None
        self._seconds_per_step = 0.0

    def __copy__(self) -> "CommandSession":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return CommandSession, (self._argv, self._working_directory, self._timeout_seconds)

    def __call__(
        self, target: Target, start: Floats, steps: int, rng: np.random.Generator, data: str
    ) -> Floats:
        """Run one chain of `steps` from `start`. `data` is the path of the JSON data file."""
        if self._program is None:
            self._program = ExternalProcess(self._argv, self._working_directory)
        program = self._program
        vectors = {
            "start": start,
            "scale": target.scale,
            "lower": target.lower,
            "upper": target.upper,
        }
        lines = [f"run {target.dim} {steps} {rng.integers(1, 2**31 - 1)}"]
        for name, vector in vectors.items():
            lines.append(f"{name} {' '.join(map(repr, vector.tolist()))}")
        lines.append(f"data {data}\n")
        program.send_bytes("\n".join(lines).encode())
        timeout_seconds = self._timeout_seconds + _SLOWDOWN_FACTOR * self._seconds_per_step * steps
        start_time = time.monotonic()
        try:
            draws = _serve_requests(program, target, steps, timeout_seconds)
        except BaseException:  # The program is in the middle of a chain, so it cannot be reused.
            self._program = None
            program.close()
            raise
        self._seconds_per_step = (time.monotonic() - start_time) / steps
        return draws

    def pop_startup_seconds(self) -> float:
        """Return the program's start-up time, once for each launch."""
        if self._program is None:
            return 0.0
        return self._program.pop_startup_seconds()


def _serve_requests(
    program: ExternalProcess, target: Target, steps: int, timeout_seconds: float
) -> Floats:
    """Answer the requests of `program` until it has sent `steps` draws, and return them."""
    dim = target.dim
    draws = np.empty((steps, dim))
    draw_count = 0
    request_count = 0  # Since the last draw.
    max_requests = _MAX_REQUESTS + _MAX_REQUESTS_PER_STEP * steps
    lines = program.pending_lines
    program.reset_timeout()
    while draw_count < steps or lines:
        if not lines:
            program.wait_for_lines(timeout_seconds, f"after {draw_count} of {steps} draws")
        line = lines.popleft()
        keyword, *tokens = line.split() or [b""]
        x = _parse_numbers(tokens) if keyword in _PROTOCOL_KEYWORDS else None
        if x is None:
            program.append_log(line + b"\n")
            continue
        if len(x) != dim or draw_count == steps:
            program.append_log(line + b"\n")
            if len(x) != dim:
                reason = f"sent {len(x)} numbers, where DIM is {dim}"
            else:
                reason = f"went on after its {steps} draws"
            advice = "Write DIM numbers on each line, and end a chain after exactly STEPS draws."
            raise program.create_fault("protocol", reason, advice)
        program.reset_timeout()
        if keyword == b"draw":
            draws[draw_count] = x
            draw_count += 1
            request_count = 0
            continue
        request_count += 1
        if request_count > max_requests:
            reason = f"made {max_requests:,} requests without a draw"
            raise program.create_fault("timeout", reason, "Look for a loop that never ends.")
        if keyword == b"density":
            program.send_bytes(b"%r\n" % target.log_density(x))
        else:
            value, gradient = target.log_density_and_gradient(x)
            program.send_bytes(" ".join(map(repr, [value, *gradient.tolist()])).encode() + b"\n")
    return draws


def _parse_numbers(tokens: list[bytes]) -> list[float] | None:
    """Parse `tokens` as floats, or return None for a log line such as "draw 100 of 500"."""
    try:
        return list(map(float, tokens))
    except ValueError:
        if b"NA" not in tokens:  # R writes a missing value as NA.
            return None
        return _parse_numbers([b"nan" if token == b"NA" else token for token in tokens])


class CommandSampler(FunctionSampler):
    """Runs a `CommandSession`. Each run's copy has its own data file, and all share the process."""

    def prepare(self, problem: Problem, starts: Floats, rng: np.random.Generator) -> FunctionState:
        """Write the model's data to a temporary JSON file, whose path the program receives."""
        self._temporary_directory = TemporaryDirectory(prefix="mcparity-")
        path = Path(self._temporary_directory.name, "data.json")
        stanio.write_stan_json(str(path), convert_to_stan_data(problem.target.data))
        self.options = {"data": str(path)}
        return super().prepare(problem, starts, rng)

    def advance(self, state: FunctionState, steps: int) -> tuple[Floats, FunctionState]:
        """Run the chains, and count the program's start-up time as overhead."""
        result = super().advance(state, steps)
        assert isinstance(self.function, CommandSession)
        state.problem.meter.overhead_seconds += self.function.pop_startup_seconds()
        return result

    def _monitor_call(self, target: DensityTarget, steps: int) -> AbstractContextManager[None]:
        return nullcontext()  # The session has its own timeout, which can quote the program's log.


def convert_to_stan_data(data: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Convert `data` to arrays. Whole numbers become integers, which Stan also accepts as reals."""
    arrays: dict[str, np.ndarray] = {}
    for name, value in data.items():
        values = np.asarray(value, np.float64)
        if ((values == values.round()) & (np.abs(values) < 2**31)).all():
            arrays[name] = values.astype(np.int64)
        else:
            arrays[name] = values
    return arrays
