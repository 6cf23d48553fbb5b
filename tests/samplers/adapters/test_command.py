"""`cmd:` samplers. A correct one fails with a chance of about 2e-5 a run."""

import json
import shlex
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest

import mcparity
from mcparity.inputs.cases import resolve_single_case
from mcparity.inputs.programs import create_command_sampler
from mcparity.inputs.specs import Spec
from mcparity.samplers.adapters import command, program
from mcparity.samplers.protocol import Problem

SCRIPT_PREAMBLE = """
import os, sys, time
def read_run(): return [sys.stdin.readline().split()[1:] for _ in range(6)]
def send_line(*tokens): print(*tokens, flush=True)
open("pids", "a").write(f"{os.getpid()}\\n")
(dim, steps, seed), start, scale, lower, upper, data = read_run()
"""


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def validate_sampler(sampler, model="normal", **options):
    options = {"case": "tutorial", "tolerance": 0.15, "workers": 1} | options
    return mcparity.validate(model, sampler, **options).runs[0]


def require_program(name):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")


@pytest.fixture
def build_c_walk(root):
    def compile_walk(old="", new=""):
        require_program("cc")
        source = (root / "examples/walk.c").read_text()
        assert old in source
        arguments = ["cc", "-O2", "-o", "walk", "-xc", "-", "-lm"]
        subprocess.run(arguments, input=source.replace(old, new), text=True, check=True)
        return "cmd:./walk"

    return compile_walk


@pytest.fixture
def write_script(tmp_path):
    def write_program(body):
        (tmp_path / "program.py").write_text(SCRIPT_PREAMBLE + body)
        return f"cmd:{shlex.quote(sys.executable)} program.py"

    yield write_program
    assert not any(map(psutil.pid_exists, map(int, (tmp_path / "pids").read_text().split())))


@pytest.mark.slow
def test_the_r_walk_passes_and_fails_when_it_stores_only_accepted_draws(root, tmp_path, cli):
    require_program("Rscript")
    source = (root / "examples/walk.R").read_text()
    (tmp_path / "walk.R").write_text(source)
    arguments = shlex.split("validate --model normal --case tutorial --tolerance 0.15 --sampler")
    assert cli(*arguments, "cmd:Rscript walk.R").code == 0
    run = mcparity.load_report("reports/latest").runs[0]
    assert run.cost.density_calls == run.draws + run.chains
    start = source.index("    proposal <-")
    end = source.index('    send("draw"')
    until_accepted = source[start:end].replace("proposed\n    }", "proposed\n break }")
    (tmp_path / "walk.R").write_text(
        f"{source[:start]} repeat {{ {until_accepted} }}\n{source[end:]}"
    )
    result = cli(*arguments, "cmd:Rscript walk.R", "--max-draws", 40_000)
    assert result.code == 1
    assert "only accepted draws" in result.out


@pytest.mark.slow
def test_the_c_walk_passes_a_long_run_and_a_kernel_case(build_c_walk):
    walk = build_c_walk()
    assert validate_sampler(walk).cause == "agrees"
    assert validate_sampler(walk, "skewed", case="kernel").cause == "invariant"


@pytest.mark.slow
def test_a_slow_program_is_distinguished_from_an_incorrect_one(build_c_walk):
    run = validate_sampler(build_c_walk("2.4 *", "0.02 *"), max_draws=20_000)
    assert run.cause == "slow"
    assert "Its kernel is right" in run.reason
    faulty_sampler = build_c_walk(
        "normal();\n            double", "(0.05 * normal() + 0.01);\n double"
    )
    run = validate_sampler(faulty_sampler, max_draws=2000)
    assert run.cause == "unconfirmed"
    assert "markov=true" in run.advice
    assert validate_sampler(f"{faulty_sampler}[markov=true]", max_draws=2000).cause == "drift"


@pytest.mark.parametrize(
    ("body", "cause", "message"),
    [
        ("raise ValueError('no such prior')", "crashed", "ValueError: no such prior"),
        ("os.kill(os.getpid(), 11)", "crashed", "signal"),
        ("os.kill(os.getpid(), 9)", "error", "out of memory"),
        (
            "for _ in range(int(steps)): send_line('draw', *start)",
            "crashed",
            "one run after another",
        ),
        ("send_line('tuning'); time.sleep(600)", "timeout", '"tuning"'),
        ("os.write(1, b'density 1 1'); input()", "timeout", "Flush"),
        ("send_line('draw', *start); input()", "timeout", "after 1 of"),
        ("while True: send_line('iteration', 'x' * 999)", "protocol", "MB with no request"),
        ("while True: sys.stderr.write('x' * 9999)", "protocol", "MB with no request"),
        ("while True: sys.stdout.write('x' * 9999)", "protocol", "MB with no request"),
        ("while True: print('density 7 4')", "timeout", "requests without a draw"),
        (
            "send_line('draw 1 2 3'); input()",
            "protocol",
            '3 numbers, where DIM is 2. Its last lines: "dr',
        ),
        ("while True: print('draw', *start)", "protocol", "went on after"),
        (
            "while dim: [send_line('draw NA 1') for _ in range(int(steps))]; "
            "steps = read_run()[0][1]",
            "bad-draws",
            "finite",
        ),
    ],
)
def test_a_faulty_program_is_terminated_with_the_cause(
    write_script, monkeypatch, body, cause, message
):
    monkeypatch.setattr(program, "IDLE_TIMEOUT_SECONDS", 2.0)
    monkeypatch.setattr(program, "MAX_BUFFER_BYTES", 1_000_000)
    monkeypatch.setattr(command, "_MAX_REQUESTS", 1000)
    run = validate_sampler(write_script(body), max_draws=400)
    assert run.cause == cause, run.reason
    assert message in run.reason + run.advice, run.reason


@pytest.mark.slow
def test_a_busy_program_is_terminated_with_its_child_processes(write_script):
    child = "import subprocess; child = subprocess.Popen(['sleep', '600'])\n"
    run = validate_sampler(
        write_script(f"{child}send_line(child.pid)\nwhile True: pass") + "[patience=3]"
    )
    assert run.cause == "timeout"
    assert "for 3 s" in run.reason
    pid = int(run.reason.split('"')[1])
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_program_starts_once_and_receives_gradients_bounds_and_data(write_script, tmp_path):
    body = """
import shutil
shutil.copy(data[0], "data.json")
send_line("draw 0 of", steps)
send_line("gradient 7 4")
open("seen", "w").write(" ".join([*lower, *upper, input()]))
while True:
    for _ in range(int(steps)): send_line("draw", *start)
    if not read_run()[0]: break
"""
    mcparity.sample("normal", write_script(body), draws=5)
    received = (tmp_path / "seen").read_text().split()
    data = json.loads((tmp_path / "data.json").read_text())
    assert received[:4] == ["-inf", "0.0", "inf", "10.0"]
    assert float(received[5]) == pytest.approx(sum(x - 7 for x in data["values"]) / 16 - 7 / 100**2)
    assert len((tmp_path / "pids").read_text().split()) == 1


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("cmd:no-such-program x", "no-such-program was not found"),
        ("cmd:", "names no program"),
        ("cmd:cat 'x", "quotes"),
        ("cmd:cat | cat", "runs no shell"),
        ("cmd:cat[step=1]", 'Unknown cmd option "step"'),
    ],
)
def test_a_bad_command_is_refused(cli, spec, message):
    result = cli("validate", "--sampler", spec)
    assert result.code == 2
    assert message in result.err


def test_only_a_key_and_a_value_at_the_end_are_options():
    assert Spec.from_string("cmd:julia -e 'f(x[1])' a.py") == Spec(
        "cmd:julia -e 'f(x[1])' a.py", {}
    )
    assert Spec.from_string("cmd:./walk [1] [warmup=5]") == Spec("cmd:./walk [1]", {"warmup": 5})


def test_start_up_is_excluded_from_the_time_and_sampling_is_not(tmp_path):
    body = "time.sleep(0.2)\nsend_line('draw', *start)\n"
    source = f"import time; time.sleep(0.4)\n{SCRIPT_PREAMBLE}{body}"
    (tmp_path / "slow.py").write_text(source)
    sampler = create_command_sampler(shlex.join([sys.executable, "slow.py"]), {})
    problem = Problem.from_model(resolve_single_case("normal", "tutorial").model)
    state = sampler.prepare(problem, np.array([[8.0, 3.5]]), np.random.default_rng(0))
    start = problem.meter.read_clock()
    sampler.advance(state, 1)
    assert problem.meter.overhead_seconds >= 0.4
    assert problem.meter.read_clock() - start >= 0.1
    assert sampler.function.pop_startup_seconds() == 0
