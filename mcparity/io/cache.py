"""A content-addressed disk cache of references. A stale or corrupt entry is recomputed."""

import contextlib
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mcparity.core.cache_directory import get_cache_directory
from mcparity.io.atomic import write_file_atomically
from mcparity.models.model import Model
from mcparity.models.modes import Mode
from mcparity.models.protocols import MayHaveOpaqueCode
from mcparity.validation.reference import solver
from mcparity.validation.reference.solution import Solution
from mcparity.validation.thresholds import DEFAULT_TOLERANCE, LOOSE_TOLERANCE


def load_or_solve_reference(
    model: Model, tolerance: float, missed_modes: Sequence[Mode] = (), growth_count: int = 0
) -> Solution:
    """Return the cached reference for `model`, or compute and cache it.

    Parameters
    ----------
    tolerance
        The tolerance that the reference must support, in posterior standard deviations.
    missed_modes
        Modes that a run found. They are cached, so every later reference includes them.
    growth_count
        The number of times that a sampled reference has proved too short.
    """
    key = _compute_key(model)
    # Tolerances at or above the default share two references.
    if tolerance >= LOOSE_TOLERANCE:
        tolerance = LOOSE_TOLERANCE
    else:
        tolerance = min(tolerance, DEFAULT_TOLERANCE)
    modes_path = _get_cache_path(key, "modes")
    cached_modes = _read_entry(modes_path, tuple[Mode, ...]) or ()
    modes = (*cached_modes, *missed_modes)
    if missed_modes:
        _write_entry(modes_path, modes)
    if isinstance(model, MayHaveOpaqueCode) and model.has_opaque_code:
        # A sample of its values cannot prove opaque code unchanged. Cached modes are only hints.
        return solver.solve_model(model, tolerance, modes, growth_count)

    # Quadrature is valid at every tolerance, but a sampled reference is specific to one.
    default_path = _get_entry_path(key, modes, DEFAULT_TOLERANCE, 0)
    specific_path = _get_entry_path(key, modes, tolerance, growth_count)
    for path in dict.fromkeys([default_path, specific_path]):
        cached = _read_entry(path, Solution)
        if cached and (path == specific_path or cached.source == "quadrature"):
            return cached
    solution = solver.solve_model(model, tolerance, modes, growth_count)
    path = default_path if solution.source == "quadrature" else specific_path
    # Decode the entry, so that the first run uses exactly the same numbers as later runs.
    return _decode_entry(_write_entry(path, solution), Solution)


def get_default_entry_path(model: Model) -> Path:
    """Return the cache path of `model`'s reference at the default tolerance and no missed mode."""
    return _get_entry_path(_compute_key(model), (), DEFAULT_TOLERANCE, 0)


def _compute_key(model: Model) -> bytes:
    return hashlib.sha256(_hash_environment() + model.compute_fingerprint()).digest()


def _get_entry_path(key: bytes, modes: Sequence[Mode], tolerance: float, growth_count: int) -> Path:
    centres = b"".join(mode.centre.tobytes() for mode in modes)
    return _get_cache_path(key + centres + repr((tolerance, growth_count)).encode(), "reference")


def _get_cache_path(key: bytes, suffix: str) -> Path:
    return get_cache_directory() / f"{hashlib.sha256(key).hexdigest()[:32]}.{suffix}"


@cache
def _hash_environment() -> bytes:
    """Hash the library versions, and all source code that can affect a reference."""
    libraries = [
        version(name) for name in ("pymc", "pytensor", "nutpie", "numpy", "arviz-stats", "jax")
    ]
    sources = []
    for package in ("core", "models", "samplers", "validation"):
        directory = Path(str(files(f"mcparity.{package}")))
        sources += [path.read_bytes() for path in sorted(directory.rglob("*.py"))]
    return hashlib.sha256(repr(libraries).encode() + b"".join(sources)).digest()


def _compute_checksum(path: Path, body: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + body).digest()


def _write_entry(path: Path, content: object) -> bytes:
    body = msgspec.msgpack.encode(content, enc_hook=_encode_numpy_value)
    with contextlib.suppress(OSError):  # A read-only or full cache costs only time.
        write_file_atomically(path, _compute_checksum(path, body) + body)
    return body


def _read_entry[T](path: Path, entry_type: type[T]) -> T | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum = content[:32]
    body = content[32:]
    if checksum != _compute_checksum(path, body):
        return None
    return _decode_entry(body, entry_type)


def _encode_numpy_value(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, value.astype("<f8").tobytes()
    return value.item()


def _decode_entry[T](body: bytes, entry_type: type[T]) -> T:
    def decode_array(_: Any, encoded: Any) -> Any:
        shape, buffer = encoded
        return np.frombuffer(buffer, "<f8").reshape(shape).copy()

    return msgspec.msgpack.decode(body, type=entry_type, dec_hook=decode_array)
