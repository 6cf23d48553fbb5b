from functools import cache

import numpy as np
import pytest

from mcparity.inputs.cases import resolve_cases
from mcparity.inputs.samplers import resolve_samplers
from mcparity.samplers.protocol import Problem
from mcparity.validation.audit import updates
from mcparity.validation.audit.auditor import audit_sampler
from mcparity.validation.audit.interpreter import remove_compilation
from mcparity.validation.audit.kernel import Kernel
from mcparity.validation.audit.script import Script
from mcparity.validation.audit.starts import StartPool, draw_weighted_points


@cache
def create_problem(model="normal", case="edge"):
    return Problem.from_model(resolve_cases(model, case)[0].model)


@pytest.fixture
def problem():
    return create_problem()


@pytest.fixture
def pool(problem):
    return StartPool(problem, *draw_weighted_points(problem, 20_000, np.random.default_rng(0)))


@pytest.fixture
def steps(pool):
    rng = np.random.default_rng(1)
    indices = rng.choice(len(pool.weights), 16, p=pool.weights)
    return [(pool.points[:, index].copy(), Script(rng)) for index in indices]


@pytest.fixture
def create_kernel(problem):
    def create(function, **options):
        return Kernel(remove_compilation(function), options, problem.target)

    with np.errstate(all="ignore"):
        yield create


@pytest.fixture
def run_audit(monkeypatch):
    """Audit on one case, with a horizon that suits these samplers' short warm-ups."""
    monkeypatch.setattr(updates, "HORIZON_RANGE", (4000, 4000))

    def run(sampler, model="normal", case="edge", **options):
        (adapter,) = resolve_samplers([sampler]).samplers
        rng = np.random.default_rng(0)
        return audit_sampler(adapter, create_problem(model, case), rng, **options)

    return run
