"""Samplers that are not Python: `cmd:COMMAND` and `program.stan`."""

import re
import shlex
import shutil
from pathlib import Path

from mcparity.core.errors import InputError
from mcparity.core.options import Options, create_from_options, validate_options
from mcparity.samplers.adapters.command import CommandOptions, CommandSampler, CommandSession
from mcparity.samplers.adapters.stan import Stan, UserStanProgram
from mcparity.samplers.adapters.stan_programs import compile_program, read_program


def create_command_sampler(command: str, options: Options) -> CommandSampler:
    """Return the sampler for `cmd:COMMAND`, after checking that the program exists."""
    try:
        arguments = shlex.split(command)
    except ValueError as error:
        raise InputError(f"cmd:{command} cannot be read: {error}. Check its quotes.") from None
    if not arguments:
        raise InputError("cmd: names no program. Write it as in 'cmd:Rscript walk.R'.")
    if not shutil.which(arguments[0]):
        advice = "Install it, or give its path."
        if Path(arguments[0]).is_file():
            advice = "Write ./ before an executable file, or its interpreter before a script."
        raise InputError(f"The program {arguments[0]} was not found. {advice}")
    for argument in arguments:
        if re.fullmatch(r"\|\|?|&&|[12]?>>?|<|2>&1", argument):
            raise InputError(
                f"cmd: runs no shell, so {argument} would not work. Put it in a script."
            )
    timeout = create_from_options(CommandOptions, options, "cmd").patience
    return CommandSampler(CommandSession(arguments, str(Path.cwd()), timeout), {})


def create_stan_sampler(path: str, options: Options) -> UserStanProgram:
    """Return the sampler for `path`. Compile it now, so that errors are reported as bad input."""
    name = Path(path).name
    source = read_program(Path(path))
    sampler = UserStanProgram(**validate_options(Stan, options, name), name=name, source=source)
    compile_program(source, name)
    return sampler
