"""A validation's page, in the order of the reader's questions."""

from collections.abc import Iterator

from mcparity.core.names import create_slug
from mcparity.reporting.document import Badge, Block, Document, Fold, Heading, Item, Picture, Text
from mcparity.reporting.pages import validation_tables as tables
from mcparity.reporting.pages.counterexample import build_counterexample_figures
from mcparity.reporting.pages.sections import (
    build_check_blocks,
    build_priors_table,
    build_provenance_blocks,
    build_verdict_matrix,
    describe_non_passing_runs,
    group_by_case,
)
from mcparity.reporting.results import ValidationResult
from mcparity.validation.records import CaseRecord, Cause, Run

_KERNEL_CASE_NOTE = " On a kernel case, it is enough that its steps leave the posterior invariant."
_WEIGHTS_NOTE = (
    "Weighted draws are no chain, and have no R-hat. Instead, independent calls must agree within "
    "0.14 sd, and Pareto k must be at most 0.7 unless every weight is slight."
)
_CAPTIONS = {
    "agreement": "Top: bars are 90% intervals and should lie in the band, a ring marks a real "
    "difference, a hollow arrow one that is off the scale, and density mismatches should lie under "
    "the dashes. Below: lines should follow the grey shape and stay in the band. PyMC's NUTS has "
    "4,000 draws, so it scatters more.",
    "ranks": "Each line is a chain's rank ECDF minus that of all chains. Well-mixed chains stay in "
    "the band of 3 standard errors. The 8 worst chains are drawn, and arrows mark where one is off "
    "the scale.",
    "traces": "The first four chains, thinned. The band is the reference's mean ± 2 sd, and a "
    "healthy trace fills it evenly. Arrows mark where one is off the scale.",
}


def build_page(report: ValidationResult, plots: bool) -> Document:
    groups = [(case, group_by_case(report.runs).get(case.label, [])) for case in report.cases]
    cases_by_label = {case.label: case for case in report.cases}
    pictures = [
        _build_pictures(report, i, *group) if plots else {} for i, group in enumerate(groups, 1)
    ]
    verdict_badge = Badge(report.verdict, report.summary)
    priors = build_priors_table({label: case.priors for label, case in cases_by_label.items()})
    notes = [Item(label, case.notes) for label, case in cases_by_label.items() if case.notes]
    notes += [Item(f"{r.sampler} on {r.label}", r.notes) for r in report.runs if r.notes]
    weights_table = tables.build_weights_table(report.runs)
    weight_tables = [weights_table] if weights_table.rows else []
    has_few_cases = len(groups) <= 2
    verdicts = [{run.verdict for run in runs} - {"skipped"} for _, runs in groups]
    first_tested_index = next((i for i, case_verdicts in enumerate(verdicts) if case_verdicts), 0)
    kernel_note = (
        _KERNEL_CASE_NOTE if any(run.cause == Cause.INVARIANT for run in report.runs) else ""
    )

    def iter_folds(kind: str, *parts: "list[list[Block]]") -> Iterator[Fold]:
        for i, label in enumerate(cases_by_label):
            blocks = [block for part in parts for block in part[i]]
            if kind in pictures[i]:
                blocks.append(pictures[i][kind])
            is_open = has_few_cases or i == first_tested_index or bool(verdicts[i] - {"pass"})
            if blocks:
                title = f"Traces: {label}" if kind == "traces" else label
                yield Fold(title, blocks, kind != "traces" and is_open)

    blocks: list[Block] = [
        verdict_badge,
        Text(
            "A pass means that a run was shown to match the posterior within "
            f"{report.tolerance:g} posterior sd, with healthy diagnostics. A fail means that it "
            "was shown to give wrong answers. Otherwise it is inconclusive." + kernel_note
        ),
        build_verdict_matrix(report.runs),
        *describe_problems(report),
        *build_counterexample_figures(report.runs if plots else []),
        *notes,
        Heading("Is it right?"),
        _describe_statistics([*report.runs, *(case.nuts for case in report.cases)]),
        *iter_folds("agreement", [_build_agreement_blocks(case, runs) for case, runs in groups]),
        *(fold for case, runs in groups for fold in _build_check_folds(case, runs)),
        Heading("Can the run be trusted?"),
        Text("R-hat must be at most 1.01, and bulk and tail ESS at least 400. All are ArviZ's."),
        *(Text(_WEIGHTS_NOTE) for _ in weight_tables),
        *weight_tables,
        *iter_folds(
            "ranks", [[tables.build_diagnostics_table([*runs, case.nuts])] for case, runs in groups]
        ),
        Heading("How fast?"),
        Text(
            "ESS is the smaller of bulk and tail on the worst parameter, per second of warm-up "
            "plus sampling. Only passing runs are ranked. These are single runs that shared the "
            "machine, so close speeds share a rank. mcparity bench measures with more care."
        ),
        tables.build_speed_table(report.runs),
        Heading("Appendix"),
        *iter_folds("traces"),
        priors,
        *build_provenance_blocks(report),
    ]
    summary_blocks: list[Block] = [*tables.build_overview_blocks(report.runs), *weight_tables]
    if len(groups) == 1:
        summary_blocks.append(tables.build_estimate_table(*groups[0]))
    summary_blocks += [
        Item(f"Model and priors of {n}", c.priors)
        for n, c in cases_by_label.items()
        if has_few_cases
    ]
    summary_blocks += [*notes, *describe_problems(report), verdict_badge]
    return Document("mcparity: is the sampler right?", summary_blocks, blocks)


def describe_problems(report: ValidationResult) -> list[Item]:
    """Describe why each run did not pass, then the diagnosis of each failing sampler."""
    all_advice = " ".join(run.advice for run in report.runs)
    items = list(describe_non_passing_runs(report.runs))
    if len(report.cases) <= 1:
        return items
    for diagnosis in report.diagnoses:
        lines = [f"The evidence shows: {'; '.join(diagnosis.shows)}."]
        lines += [f"That usually means: {s}." for s in diagnosis.suspects if s not in all_advice]
        items.append(Item(f"Diagnosis of {diagnosis.sampler}", lines))
    return items


def _build_pictures(
    report: ValidationResult, index: int, case: CaseRecord, runs: list[Run]
) -> dict[str, Picture]:
    if all(run.verdict == "skipped" for run in runs):
        return {}
    from mcparity.reporting.plots.validation import plot_case_figures

    return {
        kind: Picture(create_slug(str(index), case.model, case.case, kind), figure, _CAPTIONS[kind])
        for kind, figure in plot_case_figures(
            case, runs, report.stored_draws, report.tolerance
        ).items()
    }


def _describe_statistics(runs: list[Run]) -> Text:
    kinds = dict.fromkeys(d.kind_label for run in runs for d in run.differences)
    prefix = "The parameters and their log density are compared with the reference on"
    if not kinds:
        return Text("No draws were compared.")
    return Text(f"{prefix}: {', '.join(kinds)}.")


def _build_check_folds(case: CaseRecord, runs: list[Run]) -> list[Fold]:
    """Return a closed section with every check of `runs`, unless they have none."""
    blocks = [block for run in runs for block in build_check_blocks(run.sampler, run.checks)]
    return [Fold(f"Every check: {case.label}", blocks)] if blocks else []


def _build_agreement_blocks(case: CaseRecord, runs: list[Run]) -> list[Block]:
    parity = case.parity
    parity_note = "The target is the model's only density."
    if parity.points:
        parity_note = (
            f"The hand-written density matches PyMC's, up to a constant, at {parity.points} "
            "points in the bulk, the tails and beyond the bounds."
        )
    if parity.gradient_points:
        parity_note += f" The hand-written gradient is right at {parity.gradient_points} points."
    nuts_note = ""
    if case.nuts.verdict == "inconclusive":
        nuts_note = f" The reference NUTS: {case.nuts.reason}"
    invariance_notes = [
        Text(f"{run.sampler}: {run.reason}") for run in runs if run.cause == Cause.INVARIANT
    ]
    return [
        Text(f"Reference: {case.method}.{nuts_note} {parity.fault or parity_note}"),
        *invariance_notes,
        tables.build_estimate_table(case, [*runs, case.nuts]),
    ]
