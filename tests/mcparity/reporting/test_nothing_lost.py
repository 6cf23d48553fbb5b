"""No input, edit or finished run is lost, and no process is left behind."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

import mcparity
from mcparity.execution import progress
from mcparity.io import report_directory
from mcparity.reporting.interrupts import Interrupted

TUTORIAL_ARGUMENTS = ("--model", "normal", "--case", "tutorial", "--no-plots")
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals or files")


def read_files(path):
    return {p: p.read_bytes() for p in path.rglob("*") if p.is_file()}


def validate_tiny_case(seed=0, **options):
    return mcparity.validate(
        "normal", ["adaptive", "independence"], case="tiny", seed=seed, workers=1, **options
    )


@pytest.fixture(scope="module")
def reports_by_seed():
    return {seed: validate_tiny_case(seed) for seed in (1, 2)}


@pytest.fixture
def fit_directory(cli, tmp_path):
    cli("simulate", "bandit", "--subjects", 2, "--out", "data.csv")
    assert cli("fit", "bandit", "data.csv", "--out", "b", "--no-plots").code == 0
    return tmp_path / "b"


@pytest.mark.parametrize("name", ["trials.csv", "estimates.csv", "report.md", "report.json"])
def test_an_edited_file_is_never_overwritten(cli, fit_directory, name):
    with (fit_directory / name).open("a") as file:
        file.write("\n")
    before = read_files(fit_directory)
    result = cli("fit", "bandit", "data.csv", "--out", "b")
    assert (result.code, read_files(fit_directory)) == (2, before)
    assert name in result.err


def test_an_input_is_never_overwritten_or_deleted(cli, fit_directory, tmp_path):
    cli("validate", *TUTORIAL_ARGUMENTS, "--sampler", "adaptive", "--out", "c")
    (tmp_path / "link.csv").symlink_to(fit_directory / "trials.csv")
    before = read_files(tmp_path)
    for arguments in (
        ["fit", "bandit", "b/trials.csv", "--out", "b"],
        ["validate", "--model", "bandit", "--data", "link.csv", "--subject", 1, "--out", "b"],
        [
            "validate",
            *TUTORIAL_ARGUMENTS,
            "--draws",
            "c/draws/normal-tutorial-adaptive.nc",
            "--out",
            "c",
        ],
        ["validate", *TUTORIAL_ARGUMENTS, "--draws", "c/draws", "--out", "c"],
    ):
        assert "is an input" in cli(*arguments).err
    assert read_files(tmp_path) == before


@pytest.mark.parametrize(
    "name", ["draws/normal-tiny-adaptive.nc", "figures/1-normal-tiny-ranks.png"]
)
def test_a_file_name_collision_keeps_the_users_file_and_redirects_the_report(tmp_path, name):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_text("mine")
    with pytest.raises(mcparity.InputError, match=r"This report went to .*new"):
        validate_tiny_case(out=tmp_path)
    assert (tmp_path / name).read_text() == "mine"
    assert mcparity.load_report(tmp_path / "new").passed


@posix_only
def test_simulate_writes_through_a_link_and_into_a_pipe(cli, tmp_path):
    (tmp_path / "real.csv").write_text("old")
    (tmp_path / "link.csv").symlink_to("real.csv")
    pipe = tmp_path / "pipe.csv"
    os.mkfifo(pipe)
    piped = []
    reader = threading.Thread(target=lambda: piped.append(pipe.read_text()), daemon=True)
    reader.start()
    for name in ("link.csv", "pipe.csv"):
        assert cli("simulate", "normal", "--out", name).code == 0
    reader.join(30)
    assert (tmp_path / "link.csv").is_symlink()
    assert pipe.is_fifo()
    assert piped == [(tmp_path / "real.csv").read_text()]


def test_a_stored_fit_round_trips_its_trials_and_draws(tmp_path, root):
    original = mcparity.fit(
        "bandit", mcparity.simulate("bandit", subjects=2), out=tmp_path / "a", plots=False
    )
    mcparity.load_report(tmp_path / "a").write(tmp_path / "b", plots=False)
    stored = mcparity.load_report(tmp_path / "b")
    assert stored.trials.equals(original.trials)
    assert stored.draws.posterior.equals(original.draws.posterior)
    shutil.copytree(root / "tests/stored/format-1/fit", tmp_path / "old")
    old = mcparity.load_report(tmp_path / "old")
    assert (len(old.trials), old.draws.posterior["learning_rate"].ndim) == (20, 3)


@posix_only
@pytest.mark.parametrize(
    "patched_function",
    ["mcparity.reporting.plots.canvas.encode_png", "mcparity.api.validate.diagnose_failures"],
)
def test_ctrl_c_after_the_last_run_keeps_every_run(tmp_path, monkeypatch, patched_function):
    def raise_sigint(*_):
        signal.raise_signal(signal.SIGINT)
        return []

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(patched_function, raise_sigint)
    with pytest.raises(Interrupted):
        validate_tiny_case(out=tmp_path)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert [run.verdict for run in mcparity.load_report(tmp_path).runs] == ["pass"] * 2


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("move_count", [0, 1, 4])
def test_an_interrupted_report_replacement_is_completed(
    tmp_path, monkeypatch, reports_by_seed, move_count, is_killed
):
    reports_by_seed[1].write(tmp_path, plots=False)
    new_report = reports_by_seed[2]
    move_calls = []
    move = shutil.move

    def move_or_interrupt(*paths):
        move_calls.append(paths)
        if len(move_calls) == move_count + 1 or (is_killed and len(move_calls) > move_count):
            raise KeyboardInterrupt
        move(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(report_directory.shutil, "move", move_or_interrupt)
        with pytest.raises(KeyboardInterrupt):
            new_report.write(tmp_path, plots=False)
    stored = mcparity.load_report(tmp_path)
    assert stored.seed == 2
    assert all(
        stored.draws(a).equals(new_report.draws(b))
        for a, b in zip(stored.runs, new_report.runs, strict=True)
    )
    assert "Seed 2" in (tmp_path / "report.md").read_text()


def test_draws_of_another_run_are_not_loaded(tmp_path):
    for seed in (1, 2):
        validate_tiny_case(seed, out=tmp_path / str(seed), plots=False)
    shutil.copy(tmp_path / "1/draws/normal-tiny-adaptive.nc", tmp_path / "2/draws")
    with pytest.raises(mcparity.InputError, match=r"adaptive\.nc does not belong"):
        mcparity.load_report(tmp_path / "2")


def test_an_empty_report_json_does_not_block_a_rerun(tmp_path):
    validate_tiny_case(out=tmp_path, plots=False)
    (tmp_path / "report.json").write_text("")
    validate_tiny_case(out=tmp_path, plots=False)
    assert mcparity.load_report(tmp_path).passed


def test_a_lone_surrogate_does_not_lose_the_report(tmp_path):
    def raise_surrogate_error(target, start, steps, rng):
        raise ValueError("bad \udc80 byte")

    raise_surrogate_error.__name__ = "caf\udce9"
    mcparity.validate("normal", raise_surrogate_error, case="tiny", out=tmp_path)
    assert "bad \\udc80 byte" in mcparity.load_report(tmp_path).runs[0].reason


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("fit normal data.csv", 3),
        ("bench --model normal --no-plots", 1),
        ("calibrate --model normal --case tiny --simulations 5", 1),
        ("animate --out a.gif", 2),
    ],
)
@pytest.mark.slow
def test_a_sampler_that_exits_its_process_is_reported_in_every_command(
    cli, tmp_path, command, code
):
    (tmp_path / "data.csv").write_text("value\n1\n2\n4\n")
    (tmp_path / "quits.py").write_text("import os\ndef f(t, s, n, r):\n    os._exit(0)\n")
    result = cli(*command.split(), "--sampler", "quits.py:f")
    assert result.code == code
    assert "process died" in result.out + result.err


@pytest.mark.slow
def test_an_error_in_a_worker_names_its_file(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def f(t, s, n, r):\n    return 1 / 0\n")
    assert "(mine.py, line 2)" in cli("validate", *TUTORIAL_ARGUMENTS, "--sampler", "mine.py:f").out


def test_too_many_chains_are_bad_usage(cli, fit_directory):
    assert cli("fit", "bandit", "data.csv", "--chains", 4097).code == 2


@posix_only
@pytest.mark.parametrize(("name", "workers"), [("SIGTERM", 1), ("SIGTERM", 2), ("SIGKILL", 2)])
@pytest.mark.slow
def test_a_samplers_child_processes_are_terminated_with_it(tmp_path, name, workers):
    (tmp_path / "parent.py").write_text(
        "import pathlib, subprocess, time\n"
        "def f(t, s, n, r):\n"
        "    child = subprocess.Popen(['sleep', '300'])\n"
        "    pathlib.Path('new').write_text(str(child.pid))\n"
        "    pathlib.Path('new').rename('pid')\n"
        "    time.sleep(300)\n"
    )
    arguments = [
        "validate",
        *TUTORIAL_ARGUMENTS,
        "--sampler",
        "parent.py:f",
        "--workers",
        str(workers),
    ]
    redirections = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [sys.executable, "-m", "mcparity", *arguments], cwd=tmp_path, **redirections
    ) as process:
        while not (tmp_path / "pid").exists():
            assert process.poll() is None
            time.sleep(0.05)
        child = psutil.Process(int((tmp_path / "pid").read_text()))
        process.send_signal(getattr(signal, name))
    for _ in range(600):
        try:
            if child.status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        time.sleep(0.05)
    child.kill()
    pytest.fail("the child process is still running after 30 seconds")


def test_progress_is_logged_when_stderr_is_not_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "FIRST_LOG_DELAY_SECONDS", 0.2)
    with progress.Progress(True) as display:
        for _ in display.track_items("Runs", [1]):
            printed = ""
            while not printed:
                time.sleep(0.05)
                printed = capsys.readouterr().err
    assert printed.startswith("Runs: 0 of 1 done.")
