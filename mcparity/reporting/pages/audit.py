"""The page of an `audit` report."""

from mcparity.reporting.document import Badge, Block, Document, Heading, Table, Text
from mcparity.reporting.pages.counterexample import build_counterexample_figures
from mcparity.reporting.pages.sections import (
    build_priors_table,
    build_provenance_blocks,
    describe_non_passing_runs,
)
from mcparity.reporting.results import AuditResult
from mcparity.validation.audit.runs import AuditRun

_PASS_NOTE = (
    "A pass means that detailed balance held at every pair of moves tried. It says nothing of "
    "mixing or of rarer moves: mcparity validate tests the draws."
)
_METHOD = (
    "The audit scripts the sampler's random numbers and records its calls of the target. That "
    "gives the probability of a move and of the move back. An imbalance fails a sampler only if "
    "a test then shows that the posterior is not invariant."
)


def build_page(report: AuditResult, plots: bool) -> Document:
    """Build the document for `report`, with a figure for each counterexample if `plots`."""
    verdict_badge = Badge(report.verdict, report.summary)
    table = _build_run_table(report.runs)
    problems = list(describe_non_passing_runs(report.runs))
    notes = [Text(_PASS_NOTE)] if any(run.verdict == "pass" for run in report.runs) else []
    blocks: list[Block] = [
        verdict_badge,
        *problems,
        *build_counterexample_figures(report.runs if plots else []),
        Heading("What was measured?"),
        table,
        Text(_METHOD),
        *notes,
        Heading("Appendix"),
        build_priors_table(report.priors),
        *build_provenance_blocks(report),
    ]
    summary_blocks: list[Block] = [table, *problems, *notes, verdict_badge]
    return Document("mcparity: are the transitions balanced?", summary_blocks, blocks)


def _build_run_table(runs: list[AuditRun]) -> Table:
    def format_imbalance(run: AuditRun) -> str:
        if not run.pairs:
            return ""
        return f"{run.max_imbalance:.2g}" if run.max_imbalance > 1e-6 else "< 1e-6"

    columns = {
        "Case": lambda run: run.label,
        "Sampler": lambda run: run.sampler,
        "Verdict": lambda run: Badge(run.verdict, run.verdict),
        "Steps": lambda run: f"{run.transitions:,}",
        "Pairs": lambda run: f"{run.pairs:,}",
        "Largest imbalance": format_imbalance,
    }
    if len({run.sampler for run in runs}) == 1:
        del columns["Sampler"]
    return Table.from_items(runs, columns, len(columns) - 3)
