"""The sections that several pages share."""

from collections.abc import Iterator, Mapping, Sequence

from mcparity.reporting.document import Badge, Block, Code, Item, Table, Text
from mcparity.reporting.pages.counterexample import describe_counterexample, get_counterexample
from mcparity.reporting.results import Result, SingleFindingResult
from mcparity.validation.records import CheckRecord, RunVerdict


def group_by_case[R: RunVerdict](runs: Sequence[R]) -> dict[str, list[R]]:
    """Group `runs` by case label, in order of first occurrence."""
    groups: dict[str, list[R]] = {}
    for run in runs:
        groups.setdefault(run.label, []).append(run)
    return groups


def build_verdict_matrix(runs: Sequence[RunVerdict]) -> Table:
    """Build the table of cases by samplers, transposed if samplers exceed both cases and 4."""
    cases = group_by_case(runs)
    samplers = list(dict.fromkeys(run.sampler for run in runs))
    cells = {(run.label, run.sampler): Badge(run.verdict, run.verdict) for run in runs}
    rows: list[list[str | Badge]] = []
    if len(samplers) > max(len(cases), 4):
        for sampler in samplers:
            rows.append([sampler, *(cells.get((case, sampler), "") for case in cases)])
        return Table(["Sampler", *cases], rows, len(cases) + 1)
    for case in cases:
        rows.append([case, *(cells.get((case, sampler), "") for sampler in samplers)])
    return Table(["Case", *samplers], rows, len(samplers) + 1)


def describe_non_passing_runs(runs: Sequence[RunVerdict]) -> Iterator[Item]:
    """Yield each run's reason and advice, failures first. Identical messages share an item."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for run in sorted(runs, key=lambda run: run.verdict):
        if run.verdict != "pass":
            example = get_counterexample(run)
            details = describe_counterexample(example) if example else []
            key = run.verdict, run.sampler, run.advice, run.reason, *details
            groups.setdefault(key, []).append(run.label)
    previous_advice = ""
    for (verdict, sampler, advice, *evidence), cases in groups.items():
        if advice and advice == previous_advice:
            lines = [*evidence, "The advice above applies here too."]
        else:
            lines = [*evidence, advice]
        previous_advice = advice
        yield Item(Badge(verdict, f"{verdict}: {sampler} on {', '.join(cases)}"), lines)


def build_verdict_blocks(report: SingleFindingResult) -> list[Block]:
    """Return the verdict badge, followed by the advice if there is any."""
    blocks: list[Block] = [Badge(report.verdict, f"{report.verdict}: {report.summary}")]
    if report.advice:
        blocks.append(Text(report.advice))
    return blocks


def build_priors_table(priors: Mapping[str, Sequence[str]], key_column: str = "Case") -> Table:
    """Build a table with one row per key of `priors`, under the header `key_column`."""
    rows = [[name, "; ".join(lines)] for name, lines in priors.items()]
    return Table([key_column, "Model and priors"], rows)


def build_provenance_blocks(report: Result) -> list[Block]:
    """Return the seed, the library versions and the command line that reproduces `report`."""
    versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
    return [Text(f"Seed {report.seed}. {versions}. This repeats the run:"), Code(report.command)]


def build_check_blocks(subject: str, checks: Sequence[CheckRecord]) -> list[Block]:
    """Return a table of `checks`, in which those skipped for one reason share a row."""
    rows: list[list[str | Badge]] = []
    skipped_names: dict[str, list[str]] = {}
    for check in checks:
        if check.status == "skipped":
            skipped_names.setdefault(check.reason, []).append(check.name)
        else:
            verdict = check.status if check.status in ("pass", "fail") else "inconclusive"
            rows.append([Badge(verdict, check.status), check.name, check.reason])
    for reason, names in skipped_names.items():
        rows.append([Badge("skipped", "skipped"), ", ".join(names), reason])
    if not rows:
        return []
    return [Text(f"Checks of {subject}:"), Table(["Status", "Check", "Reason"], rows, 3)]
