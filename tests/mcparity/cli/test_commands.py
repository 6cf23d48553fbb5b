import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest

TUTORIAL_ARGUMENTS = ("--model", "normal", "--case", "tutorial", "--no-plots")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("validate --model norml", 'Did you mean "normal"'),
        ("validate --model normal[mu=1]", 'Unknown normal option "mu"'),
        ("validate --model bandit[priors=flat]", "priors=flat"),
        ("validate --model normal[mu_sd=-1]", "above 0"),
        ("validate --model normal --case temperature", 'Unknown case "temperature"'),
        ("validate --sampler adaptive[", "not a SPEC"),
        ("validate --sampler metropolis[step]", "key=value"),
        ("validate --sampler metropolis[step=big]", "step=big"),
        ("validate --sampler metropolis[step=nan]", "above 0"),
        ("validate --sampler adaptive[chains=0]", "whole number"),
        ("validate --sampler nothing.py:f", "does not exist"),
        ("validate --sampler os:nothing", 'Unknown object in os "nothing"'),
        ("validate --sampler os:getcwd", "cannot be called as a sampler"),
        ("validate --model os:sep", "Give a pm.Model"),
        ("validate --tolerance 0", "tolerance"),
        ("validate --tolerance nan", "tolerance"),
        ("validate --seed -1", "seed"),
        ("validate --max-draws 1e12", "1,000,000,000"),
        ("validate --data x.csv", "needs a model"),
        ("validate --draws x.csv", "one model"),
        ("validate --model normal --draws x.csv", "does not exist"),
        ("validate --burn-in 5", "--draws"),
        ("validate --rename a", "OLD=NEW"),
        ("validate --bogus", "No such option"),
        ("fit normal x.csv --method best", 'Unknown method "best"'),
        ("fit normal .", "is a folder"),
        ("simulate normal --out .", "is a folder"),
        ("fit normal x*.csv", "No file matches"),
        ("simulate bandit --payoffs normal(1)", "one term per arm"),
        ("simulate normal --set sigma=0", "above 0"),
        ("simulate normal --size 1e6 --subjects 1e6", "subjects"),
        ("calibrate --simulations 0", "simulations"),
        ("animate --out a.png", ".gif"),
        ("report nowhere", "no report.json"),
    ],
)
def test_bad_usage_gets_a_clear_message_and_code_2(cli, command, message):
    result = cli(*command.split())
    assert result.code == 2
    assert message in result.err


def test_exit_codes_follow_the_verdict(cli, root):
    faulty_sampler = f"{root}/examples/my_sampler.py:forgets_rejections"
    command = ("validate", *TUTORIAL_ARGUMENTS, "--sampler")
    assert cli(*command, "adaptive").code == 0
    assert cli(*command, "adaptive", "--max-draws", "5000").code == 3
    assert cli(*command, faulty_sampler, "--workers", 1, "--tolerance", 0.15).code == 1


def test_a_sweep_is_ranked(cli):
    arguments = []
    for step_size in (0.2, 1, 0.001):
        arguments += ["--sampler", f"metropolis[step={step_size}]"]
    result = cli("validate", *TUTORIAL_ARGUMENTS, *arguments)
    rows = [
        line.split()
        for line in result.out.splitlines()
        if re.match(r"normal / tutorial +metro", line)
    ]
    assert [row[-1] for row in rows][::2] == ["1", "-"]  # The second may share the first's rank.
    assert max(len(line) for line in result.out.splitlines() if line.startswith("normal /")) <= 100
    assert result.out.startswith("Case ")
    assert rows[2][3] == "metropolis[step=0.001]"


def test_bench_ranks_only_what_passes(cli, tmp_path):
    samplers = ("--sampler", "independence", "--sampler", "metropolis[step=0.001]")
    result = cli("bench", "--model", "normal", *samplers, "--ess", 20000, "--repeats", 2)
    fast, slow = json.loads((tmp_path / "reports/latest/report.json").read_text())["runs"]
    assert result.code == 3
    assert [timing["ess"] for timing in fast["timings"]] == pytest.approx([20_000] * 2, rel=0.5)
    assert fast["sizes"] == [20, 200, 2000]
    assert (slow["timings"], slow["ess_per_second"]) == ([], None)
    assert len(list((tmp_path / "reports/latest/figures").iterdir())) == 2
    assert cli("report", "reports/latest").code == 0


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
@pytest.mark.slow
def test_a_signal_keeps_the_previous_report_and_sigint_saves_the_finished_runs(
    cli, tmp_path, signal_number
):
    cli("validate", *TUTORIAL_ARGUMENTS, "--sampler", "adaptive")
    report_directory = tmp_path / "reports/latest"
    before = {path: path.read_bytes() for path in report_directory.rglob("*") if path.is_file()}
    (tmp_path / "slow.py").write_text(
        "import time\ndef f(t, s, n, r):\n    open('started', 'w').close()\n    time.sleep(1000)\n"
    )
    samplers = ["--sampler", "independence", "--sampler", "slow.py:f", "--workers", "1"]
    with subprocess.Popen(
        [sys.executable, "-m", "mcparity", "validate", *TUTORIAL_ARGUMENTS, *samplers],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not (tmp_path / "started").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal_number)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert all(path.read_bytes() == content for path, content in before.items())
    if signal_number == signal.SIGINT:
        interrupted_report = json.loads((report_directory / "interrupted/report.json").read_text())
        assert [run["verdict"] for run in interrupted_report["runs"]] == ["pass"]
        assert (interrupted_report["verdict"], process.returncode) == ("inconclusive", 3)
