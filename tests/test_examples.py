import pytest

EXPECTED = {
    "my_sampler.py": ["1 fails and 1 passes", "too wide", "only accepted draws"],
    "step_sizes.py": ["metropolis[step=0.8]", "1 is inconclusive and 3 pass"],
    "my_model.py": ["All 2 runs pass"],
    "other_language.py": ["Burn-in was kept", "mean -> mu", "The one run passes"],
    "bandit_tutorial.py": ["MLE 0.090, MAP 0.106", "MLE 0.234, MAP 0.163", "✓ Fitted"],
    "normal_tutorial.py": ["✓ Fitted"],
    "test_in_ci.py": ["2 passed"],
    "gibbs.py": ["✓ pass", "the draws of variance are too high"],
    "blackjax_kernel.py": ["The one run passes"],
    "stan_port.py": ["1 fails and 1 passes", "where Stan takes an sd"],
}


def test_every_example_is_run(root):
    assert {path.name for path in (root / "examples").glob("*.py")} == EXPECTED.keys()


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.slow
def test_the_example_prints_the_expected_output(root, python, name, request):
    if name.startswith("stan"):
        request.getfixturevalue("cmdstan")
    runner = []
    if name.startswith("test"):
        runner = ["-m", "pytest", "-n", "0", "-p", "no:cacheprovider"]
    output = python(*runner, root / "examples" / name, PYTHONUTF8="1")
    assert [fragment for fragment in EXPECTED[name] if fragment not in output] == []
