"""One zoo entry on one seed: mcparity's verdicts, and the rejections by the baseline rules."""

import warnings
from functools import cache

import numpy as np

import mcparity
from benchmarks.zoo import own_posteriors, rules
from benchmarks.zoo.awkward_samplers import AWKWARD_SAMPLERS
from benchmarks.zoo.families import catalog as families
from benchmarks.zoo.stateful_samplers import STATEFUL_SAMPLERS
from benchmarks.zoo.wrong_samplers import FAULTY_SAMPLERS, correct
from mcparity.inputs.cases import KERNEL_CASE, resolve_cases, resolve_single_case
from mcparity.io.cache import load_or_solve_reference
from mcparity.samplers.faults import Fault

CORRECT_SAMPLERS = (*AWKWARD_SAMPLERS, *STATEFUL_SAMPLERS)
SAMPLERS = {sampler.__name__: sampler for sampler in (*FAULTY_SAMPLERS, *CORRECT_SAMPLERS)}
SAMPLERS |= families.CORRECT_SPECS | families.FAULTY_SPECS | families.HELD_OUT_FAULTY_SPECS
ENTRIES = own_posteriors.CORRECT_ENTRIES | own_posteriors.FAULTY_ENTRIES
KEPT_BURN_IN = "burn_in_kept"
# Kernel cases come first, because a trial stops at its first fail and they fail fastest.
_DEFAULT_CASES = sorted(
    resolve_cases(None, None),
    key=lambda case: (not case.is_kernel_case, case.model_name == "bandit"),
)
CASES = [(case.model_name, case.name, case.is_kernel_case) for case in _DEFAULT_CASES]


@cache
def create_faulty_model(name):
    from benchmarks.zoo.wrong_models import FAULTY_MODELS

    return FAULTY_MODELS[name]()


@cache
def get_exact_draws(model, case):
    solution = load_or_solve_reference(resolve_single_case(model, case).model, 0.05)
    return solution.reference.draws.flat_points


def run_baseline_rules(model, case, sampler, seed, **options):
    options = {"draws": rules.STEP_COUNT, "case": case, "seed": seed, "chains": 4} | options
    try:
        with warnings.catch_warnings(action="ignore"):
            posterior = mcparity.sample(model, sampler, **options).posterior
            arrays = (np.atleast_3d(posterior[name].values) for name in posterior.data_vars)
            draws = np.concatenate(list(arrays), axis=2).transpose(2, 0, 1)
            return rules.apply_rules(draws, get_exact_draws(model, case))
    except (ArithmeticError, Fault):  # A crash or a NaN counts as a rejection by every rule.
        return np.ones(len(rules.RULE_NAMES), bool)


def get_distant_starts(model, case):
    """Return initial points as far from the posterior as those of the tutorials."""
    if model == "normal":
        return [[4.0, 2.0], [10.0, 6.0], [4.0, 6.0], [10.0, 2.0]]
    if case == "temperature":
        return [[0.5, 1.0]]
    return [[0.5]]


@cache
def create_entry_model(name):
    return ENTRIES[name].model()


def validate_entry(name, seed):
    entry = ENTRIES[name]
    report = mcparity.validate(
        create_entry_model(name), entry.sampler, seed=seed, workers=1, **entry.options
    )
    return report.runs[0]


def run_faulty_trial(name, seed):
    """Validate on the default cases until the first fail, which determines the exit code."""
    if name in ENTRIES:
        run = validate_entry(name, seed)
        rejections = run_baseline_rules(create_entry_model(name), None, ENTRIES[name].sampler, seed)
        return [(run.verdict, run.cause)], rejections
    if name not in SAMPLERS and name != KEPT_BURN_IN:
        twin = create_faulty_model(name)
        (run,) = mcparity.validate(twin, "adaptive", seed=seed, workers=1).runs
        return [(run.verdict, run.cause)], run_baseline_rules(twin, None, "adaptive", seed)
    verdicts = []
    rejections = np.zeros(len(rules.RULE_NAMES), bool)
    for model, case, is_kernel_case in CASES:
        options = {}
        if name == KEPT_BURN_IN and is_kernel_case:
            continue
        if name == KEPT_BURN_IN:
            sampler = correct
            options = {"burn_in": 0, "starts": get_distant_starts(model, case)}
        else:
            sampler = SAMPLERS[name]
        if not (rejections.all() or is_kernel_case):  # The baseline rules need chains that mix.
            rejections |= run_baseline_rules(model, case, sampler, seed, **options)
        if any(verdict == "fail" or cause == "burn-in" for verdict, cause in verdicts):
            continue
        arguments = {"sampler": sampler}
        if options:
            tree = mcparity.sample(
                model, sampler, case=case, draws=25_000, chains=4, seed=seed, **options
            )
            arguments = {"draws": tree, "tolerance": 0.15}
        (run,) = mcparity.validate(model, case=case, seed=seed, workers=1, **arguments).runs
        verdicts.append((run.verdict, run.cause))
    return verdicts, rejections


def run_correct_trial(name, seed, rule_seeds):
    """Return a run per default case, and the baseline rules' rejections on `rule_seeds`."""
    if name in ENTRIES:
        run = validate_entry(name, seed)
        rejections = run_baseline_rules(create_entry_model(name), None, ENTRIES[name].sampler, seed)
        return [(run.verdict, run.cause, name, run.case)], [rejections]
    sampler = SAMPLERS.get(name, name)
    runs = mcparity.validate(sampler=sampler, seed=seed, workers=1).runs
    long_runs = [run for run in runs if run.case != KERNEL_CASE and seed in rule_seeds]
    rejections = [run_baseline_rules(run.model, run.case, sampler, seed) for run in long_runs]
    return [(run.verdict, run.cause, run.model, run.case) for run in runs], rejections
