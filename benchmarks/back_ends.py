"""Every built-in sampler on every target: its verdict, ESS per second and ESS per gradient.

python -m benchmarks.back_ends
"""

import mcparity
from benchmarks.tables import print_table
from mcparity.models.catalog import FAMILIES
from mcparity.models.exact.catalog import POSTERIORS
from mcparity.reporting.numbers import format_number
from mcparity.reporting.pages.sections import group_by_case

TOLERANCE = 0.15
TIMEOUT_SECONDS = 20
TARGETS = [*FAMILIES, *POSTERIORS, "eight-schools[centred=false]"]


def format_cell(run):
    if run.verdict == "fail":
        return f"{run.verdict}: {run.cause}"
    if run.verdict != "pass":
        return run.cause
    rounded_rate = float(f"{run.ess_per_second:.2g}")
    cell = f"{rounded_rate:,.0f}"
    if run.cost.gradient_calls:
        cell += f" ({format_number(run.ess / run.cost.gradient_calls, 2)})"
    return cell


def main():
    options = {"case": ["tutorial", "exact"], "tolerance": TOLERANCE, "timeout": TIMEOUT_SECONDS}
    report = mcparity.validate(TARGETS, "all", progress=True, **options)
    cases = list(group_by_case(report.runs).values())
    for columns in (slice(6), slice(6, None)):  # Two tables, to fit the page width.
        header = ["Target", *(f"`{run.sampler}`" for run in cases[0][columns])]
        rows = [[f"`{runs[0].model}`", *map(format_cell, runs[columns])] for runs in cases]
        print_table(header, rows)
    for runs in cases:
        for run in runs:
            if run.verdict == "fail":
                print(f"{run.sampler} on {run.model}: {run.reason}")


if __name__ == "__main__":
    main()
