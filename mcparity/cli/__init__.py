"""The command line. It turns options into one call of the Python API, and shows the result."""

import atexit
import contextlib
import gc
import os
import signal
import sys

import click

from mcparity.cli import checks, data
from mcparity.core.errors import InputError, format_exception, replace_control_characters


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="mcparity")
def commands() -> None:
    """Is my MCMC sampler right, and how fast is it?

    A SPEC is name, name[key=value,...], file.py:object or package.module:object.
    A sampler may also be 'cmd:COMMAND' or program.stan.

    Exit codes: 0 all pass, 1 any fail, 2 bad usage or input, 3 otherwise.
    """


for command in (*checks.COMMANDS, *data.COMMANDS):
    commands.add_command(command)


def main() -> None:
    """Run the command line, and convert exceptions to messages and exit codes."""
    # Multithreaded BLAS is slower on small matrices, and slow to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports create millions of long-lived objects. Scanning them takes a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, _handle_sigterm)
    try:
        sys.exit(commands(prog_name="mcparity", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(2)
    except click.Abort:
        _exit_with_message("Interrupted.", 3)
    except InputError as error:
        _exit_with_message(f"Error: {error}", 2)
    except OSError as error:
        _exit_with_message(
            f"Error: {error.filename or 'A file'}: {error.strerror or error}. Check the path.", 2
        )
    except MemoryError:
        _exit_with_message(
            "Error: out of memory. Use less data, or lower --max-draws or --workers.", 2
        )
    except Exception as error:
        if os.environ.get("MCPARITY_DEBUG"):
            raise
        # Exit code 1 is reserved for a failing verdict.
        _exit_with_message(
            f"Unexpected {format_exception(error)}. Set MCPARITY_DEBUG=1 for the traceback.", 3
        )


def _handle_sigterm(*_: object) -> None:
    """Invoke the SIGINT handler. At exit, terminate any process that a sampler started."""
    atexit.register(_terminate_descendants)
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler):
        handler = signal.default_int_handler
    handler(signal.SIGINT, None)


def _terminate_descendants() -> None:
    import psutil

    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.terminate()


def _exit_with_message(message: str, code: int) -> None:
    click.echo(replace_control_characters(message), err=True)
    sys.exit(code)
