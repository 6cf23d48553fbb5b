"""Compile and cache Stan programs, and match data to their declarations."""

import hashlib
import json
import logging
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock

from mcparity.core.cache_directory import get_cache_directory
from mcparity.core.errors import InputError, format_names, replace_control_characters
from mcparity.core.text_files import check_file, read_text
from mcparity.samplers.adapters.command import convert_to_stan_data

_COMMENTS_AND_STRINGS = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_EXPANDED_HEADER = "// Includes expanded by stanc.\n"


def read_program(path: Path) -> str:
    """Return a self-contained source, so that editing an included file changes the cache key.

    Parameters
    ----------
    path
        The main file. Its directory is stanc's include path, as in cmdstanpy.

    Raises
    ------
    InputError
        If stanc rejects the program.
    """
    check_file(path)
    source = read_text(path)
    if "#include" not in source:
        return source
    if not json.loads(_run_stanc(path, source, "--info"))["included_files"]:
        return source
    return _EXPANDED_HEADER + _run_stanc(path, source, "--auto-format", "--canonicalize=includes")


def _run_stanc(path: Path, source: str, *options: str) -> str:
    """Return stanc's output for `source`, which is the decoded text of `path`."""
    import cmdstanpy

    with TemporaryDirectory(prefix="mcparity-") as temporary_directory:
        source_path = Path(temporary_directory, "program.stan")
        source_path.write_text(source, "utf-8")
        # The include path is relative, since stanc would split an absolute one at any comma.
        stanc = str(Path(cmdstanpy.cmdstan_path(), "bin", "stanc").absolute())
        command = [stanc, "--include-paths=.", f"--filename-in-msg={path.name}", *options]
        process = subprocess.run(
            [*command, str(source_path)],
            cwd=path.parent,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    if process.returncode:
        raise _create_compile_error(path.name, process.stderr.replace(str(source_path), path.name))
    return process.stdout


def format_locations(message: str, source: str) -> str:
    """Rewrite the locations in a run-time `message` of the compiled `source` for its author.

    The line numbers of an expanded source match no file, so the line is quoted instead.
    """
    message = re.sub(r"in '[^']*program\.stan', ", "", message)
    if not source.startswith(_EXPANDED_HEADER):
        return message
    lines = source.split("\n")
    return re.sub(
        r"\(line (\d+), column [^)]*\)",
        lambda location: f'(at "{lines[int(location[1]) - 1].strip()}")',
        message,
    )


@contextmanager
def suppress_logging() -> Iterator[None]:
    """Disable cmdstanpy's logger, which reports each chain and routine warm-up warnings."""
    logger = logging.getLogger("cmdstanpy")
    was_disabled = logger.disabled
    logger.disabled = True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def compile_program(source: str, name: str) -> Any:
    """Return a `CmdStanModel` for `source`, compiled once per CmdStan installation.

    Raises InputError, which calls the program `name`, if compilation fails.
    """
    import cmdstanpy

    key = f"{cmdstanpy.cmdstan_path()} {cmdstanpy.cmdstan_version()} {source}"
    digest = hashlib.sha256(key.encode()).hexdigest()[:24]
    program_directory = get_cache_directory().resolve() / "stan" / digest
    program_directory.mkdir(parents=True, exist_ok=True)
    executable = program_directory / "program"
    with FileLock(program_directory / "lock"), suppress_logging():
        if not executable.is_file():
            _build_executable(source, name, executable)
        return cmdstanpy.CmdStanModel(exe_file=executable)


def _build_executable(source: str, name: str, executable: Path) -> None:
    """Compile in a temporary directory, so that `executable` appears only when it is complete."""
    import cmdstanpy

    with TemporaryDirectory(dir=executable.parent) as build_directory:
        source_path = Path(build_directory, "program.stan")
        source_path.write_text(source, "utf-8")
        try:
            options = _find_conda_compiler(Path(cmdstanpy.cmdstan_path()))
            output_path = cmdstanpy.compile_stan_file(source_path, cpp_options=options)
            Path(output_path).replace(executable)
        except (ValueError, RuntimeError) as error:
            raise _create_compile_error(name, str(error).replace(str(source_path), name)) from None


def _find_conda_compiler(cmdstan_directory: Path) -> dict[str, str]:
    """Return the make options that select conda's compiler, unless `CXX` is already set.

    conda's CmdStan links only with that compiler, and only an activated environment sets `CXX`.
    """
    compiler = next(cmdstan_directory.parent.glob("*-conda-*-c++"), None)
    if compiler and "CXX" not in os.environ:
        return {"CXX": str(compiler)}
    return {}


def _create_compile_error(name: str, output: str) -> InputError:
    lines = [
        replace_control_characters(line).rstrip()[:200]
        for line in output.splitlines()
        if line.strip()
    ]
    return InputError("\n".join([f"{name} does not compile. Fix what Stan reports:", *lines[-14:]]))


def parse_declarations(source: str, block: str) -> dict[str, list[str]]:
    """Return each variable of `block`, "data" or "parameters", with its size expressions."""
    pattern = rf"(?:^|}})\s*{block}\s*{{(.*?)}}\s*(?:transformed|parameters|model|generated|$)"
    match = re.search(pattern, _COMMENTS_AND_STRINGS.sub(" ", source), re.DOTALL)
    declarations: dict[str, list[str]] = {}
    if not match:
        return declarations
    for statement in match[1].split(";"):
        statement = re.sub(r"<.*>", "", statement, flags=re.DOTALL)
        sizes: list[str] = []
        for size_list in re.findall(r"\[(.*?)\]", statement):
            sizes += [size.strip() for size in size_list.split(",")]
        if names := re.search(r"\w+(?:\s*,\s*\w+)*\s*$", statement):
            declarations |= dict.fromkeys(re.findall(r"\w+", names[0]), sizes)
    return declarations


def select_declared_data(source: str, name: str, model_data: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `model_data` that `source` declares, or raise InputError.

    A size such as N in `vector[N] y` is inferred from the array's shape.
    """
    declarations = parse_declarations(source, "data")
    data: dict[str, Any] = convert_to_stan_data(
        {key: model_data[key] for key in declarations if key in model_data}
    )
    for key, array in list(data.items()):
        for size, length in zip(declarations[key], array.shape, strict=False):
            if size in declarations:
                data.setdefault(size, length)
    if missing_names := [key for key in declarations if key not in data]:
        raise InputError(
            f"{name} declares the data {format_names(missing_names)}, which the model lacks. "
            f"It has {format_names(model_data)}. "
            "Use those names, or add the rest to the PyMC model with pm.Data."
        )
    return data
