import textwrap

import pytest

SCRIPT = """
    import jax
    import pymc as pm
    import pytensor
    from mcparity import Density
    from mcparity.execution.processes import run_task
    from mcparity.models.adapters.pymc.user_model import UserModel
    from mcparity.samplers.protocol import Problem

    def print_flag(*_):
        print(jax.config.jax_enable_x64)

    with pm.Model() as model:
        start = pm.Normal("start")
        levels = pytensor.scan(lambda x: x / 3, outputs_info=start, n_steps=3, return_updates=False)
        pm.Normal("y", levels, observed=[0.1, 0.2, 0.3])
    graph = UserModel.from_pymc(model).get_graph()
    evaluate = graph.jax_density._density_evaluator
    print_flag(evaluate(graph.bounds[:1].clip(0, 0), graph.pack_data("posterior")))

    target = Problem.from_model(Density(lambda x: -x[0] ** 2, 1).create_model()).target
    run_task(lambda: print_flag(target.jax_log_density))
    print_flag()
"""


@pytest.mark.slow
def test_x64_is_enabled_only_in_a_task_that_requests_the_jax_density(python):
    assert python("-c", textwrap.dedent(SCRIPT)).split() == ["False", "True", "False"]
