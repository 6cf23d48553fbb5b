"""Every family's samplers, as SPECs by name: the correct ones, and those with a bug.

The verdict's thresholds were tuned on `BUGS`, and never on `LATER_BUGS`.
"""

from benchmarks.zoo.families import ensembles, hmc, mala, nuts, slices, smc, tempering, transformed

_MODULES = (hmc, mala, nuts, slices, ensembles, tempering, smc, transformed)


def _format_spec(sampler, bug):
    return f"{sampler.__module__}:{sampler.__name__}[bug={bug!r}]"


def _collect_bug_specs(table_name):
    specs = {}
    for module in _MODULES:
        for sampler, bugs in getattr(module, table_name, {}).items():
            for bug in bugs:
                specs[f"{sampler.__name__}: {bug}"] = _format_spec(sampler, bug)
    return specs


_SAMPLERS = [
    sampler for module in _MODULES for sampler in module.BUGS | getattr(module, "LATER_BUGS", {})
]
CORRECT_SPECS = {f"{sampler.__name__}, correct": _format_spec(sampler, "") for sampler in _SAMPLERS}
FAULTY_SPECS = _collect_bug_specs("BUGS")
HELD_OUT_FAULTY_SPECS = _collect_bug_specs("LATER_BUGS")
