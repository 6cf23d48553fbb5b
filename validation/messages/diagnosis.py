"""What one sampler's runs have in common, over all cases."""

import itertools
import shlex
from collections import Counter
from collections.abc import Collection, Sequence

from mcparity.validation.records import CaseRecord, Cause, Run, SamplerDiagnosis

_MAX_SMALL_DATA = 20
_MIN_LARGE_DATA = 1000
_TRAITS = (
    "only at a bound",
    "only on large data",
    "only on small data",
    "only with two or more parameters",
)
_CAUSE_LABELS: dict[str, str] = {
    Cause.MODEL: "the model, not the sampler",
    Cause.NOT_INVARIANT: "steps that do not leave the posterior invariant",
    Cause.COPIES: "copied chains",
    Cause.FROZEN: "chains that never move",
    Cause.STALE: "state that a rejected proposal leaves behind",
    Cause.RAISED: "an exception",
    Cause.CRASHED: "a crash",
    Cause.PROTOCOL: "lines that break the protocol",
    Cause.BAD_DRAWS: "invalid draws",
}


def get_case_traits(is_at_bound: bool, observation_count: int, dim: int) -> set[str]:
    """Return what a case has that a bug may need in order to show."""
    is_large = observation_count >= _MIN_LARGE_DATA
    is_small = 0 < observation_count <= _MAX_SMALL_DATA
    return set(itertools.compress(_TRAITS, (is_at_bound, is_large, is_small, dim > 1)))


def diagnose_failures(runs: Sequence[Run], cases: Sequence[CaseRecord]) -> list[SamplerDiagnosis]:
    """Return, for each sampler that failed, what its failures share and its passes lack."""
    traits = {case.label: get_case_traits(case.at_bound, case.size, case.dim) for case in cases}
    names = dict.fromkeys(run.sampler for run in runs if run.verdict == "fail")
    return [
        _diagnose_sampler([run for run in runs if run.sampler == name], traits) for name in names
    ]


def _diagnose_sampler(runs: list[Run], traits: dict[str, set[str]]) -> SamplerDiagnosis:
    failed = [run for run in runs if run.verdict == "fail"]
    labels = Counter(run.pattern or _CAUSE_LABELS[run.cause] for run in failed)
    patterns = [label for label, _ in labels.most_common(3)]
    failed_traits = [traits[run.label] for run in failed if run.cause != Cause.MODEL]
    passed_traits = [traits[run.label] for run in runs if run.verdict == "pass"]
    necessary_traits = [
        trait
        for trait in _TRAITS
        if failed_traits
        and all(trait in each for each in failed_traits)
        and any(trait not in each for each in passed_traits)
    ]
    causes = next((run.likely_causes for run in failed if run.likely_causes), [])
    if any(run.counterexample for run in failed):
        causes = []
    return SamplerDiagnosis(failed[0].sampler, patterns + necessary_traits, causes)


def describe_untested_samplers(
    runs: Sequence[Run], cases: Sequence[CaseRecord], optional_names: Collection[str]
) -> list[str]:
    """Return a message for each sampler that no case above two dimensions could test."""
    dims = {case.label: case.dim for case in cases}
    messages = []
    for name in dict.fromkeys(run.sampler for run in runs if run.sampler not in optional_names):
        sampler_runs = [run for run in runs if run.sampler == name]
        required = [run for run in sampler_runs if dims[run.label] > 2] or sampler_runs
        if all(run.cause == Cause.OUT_OF_REACH for run in required):
            tested = [run for run in sampler_runs if run not in required]
            messages.append(_describe_untested_sampler(name, required, tested))
    return messages


def _describe_untested_sampler(name: str, skipped: list[Run], tested: list[Run]) -> str:
    def format_options(runs: list[Run]) -> str:
        return " ".join(dict.fromkeys(f"--model {shlex.quote(run.model)}" for run in runs))

    run_advice = f"To run those cases in full, pass {format_options(skipped)} without --case."
    if not tested:
        return f"No case could test {name}. {run_advice}"
    return (
        f"No case above two dimensions could test {name}, so the call is inconclusive. "
        f"{run_advice} To leave them out, pass {format_options(tested)}."
    )
