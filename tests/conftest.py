import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from mcparity.cli import main
from mcparity.samplers.registry import BUILT_IN

ROOT_DIRECTORY = Path(__file__).parents[1]
SHARED_DATA_DIRECTORY = ROOT_DIRECTORY.parent / "shared" / "data"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Give each test session an empty cache directory, which the xdist workers inherit."""
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory(prefix="mcparity-tests-")
        os.environ["MCPARITY_CACHE"] = cache.name
        config.add_cleanup(cache.cleanup)


def pytest_itemcollected(item):
    if "cmdstan" in item.fixturenames or "[stan" in item.name:
        item.add_marker("slow")


@pytest.fixture
def root():
    return ROOT_DIRECTORY


@pytest.fixture
def shared():
    if not SHARED_DATA_DIRECTORY.is_dir():
        pytest.skip("the external data in ../shared are absent")
    return SHARED_DATA_DIRECTORY


@pytest.fixture
def without_audit(monkeypatch):
    """Leave a bug to the checks after the audit, in runs that are made in this process."""
    monkeypatch.setattr("mcparity.validation.checks.audit.MAX_DIM", 0)


@pytest.fixture
def cmdstan():
    if reason := BUILT_IN["stan"].skip_reason:
        pytest.skip(reason)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run the command line in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MCPARITY_DEBUG", raising=False)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["mcparity", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        out, err = capsys.readouterr()
        assert "Traceback" not in out + err
        return SimpleNamespace(code=exit_info.value.code, out=out, err=err)

    return run_command


@pytest.fixture
def python(tmp_path):
    """Run a fresh interpreter in an empty directory, and return its stdout."""

    def run_interpreter(*arguments, **environment):
        process = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            encoding="utf-8",
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run_interpreter
