"""Results as Markdown tables, ready for the docs."""

from scipy.stats import binomtest


def print_row(cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_table(header, rows, end="\n"):
    for cells in (header, ["---"] * len(header), *rows):
        print_row(cells)
    print(end=end, flush=True)


def format_target_status(is_met):
    return "met" if is_met else "MISSED"


def format_proportion(count, total):
    """Format `count / total` with its exact (Clopper-Pearson) 95% interval."""
    if not total:
        return "-"
    low, high = binomtest(int(count), total).proportion_ci()
    return f"{count}/{total} = {count / total:.1%} ({low:.1%} to {high:.1%})"
