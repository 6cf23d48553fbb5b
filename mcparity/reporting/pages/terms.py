"""The glossary, whose definitions are inserted at each term's first occurrence on a page."""

import re
from collections.abc import Iterator, Sequence

from mcparity.reporting.document import Badge, Block, Item, Terms, Text

DEFINITIONS = {
    "sd": "Standard deviation. Differences are measured in sds of the posterior.",
    "Reference": "The posterior that draws are compared with, worked out without the sampler.",
    "NUTS": "The No-U-Turn sampler, the gradient-based method that PyMC and Stan use by default.",
    "z": "A difference divided by its standard error. Chance alone hardly ever gives 5 or more.",
    "Invariant": "A correct transition turns a draw from the posterior into another one, so chains "
    "that start at the posterior stay there.",
    "Detailed balance": "The chain goes from A to B as often as from B to A, for any two points. "
    "It makes the posterior invariant. The log imbalance is the log of that ratio.",
    "R-hat": "The spread of all chains together over the spread within one. It nears 1 as the "
    "chains come to agree. It cannot see an error that they all share.",
    "ESS": "Effective sample size: the number of independent draws that would be as precise as "
    "these. Bulk ESS is for the centre, and tail ESS for the 5% and 95% quantiles.",
    "MCSE": "Monte Carlo standard error: how much an estimate varies from run to run by chance.",
    "ECDF": "Empirical cumulative distribution function: the share of draws at or below a value.",
    "Far tails": "The ECDF at the posterior's 0.1%, 1%, 99% and 99.9% quantiles.",
    "Log density": "The log of prior times likelihood. It is compared like one more parameter.",
    "Correlation": "How far two parameters rise and fall together, from -1 to 1.",
    "Coskewness": "Whether one parameter spreads more widely where another is high.",
    "Cokurtosis": "Whether two parameters tend to lie far from their means in the same draws.",
    "Three-way moment": "The mean product of three standardised parameters. It shows dependence "
    "that no pair of them shows.",
    "Acceptance rate": "The share of steps on which a chain moved.",
    "Divergences": "Steps on which a gradient-based sampler's simulation broke down. They warn "
    "of a region that it cannot explore.",
    "b²": "The squared error of a chain's mean of x², over the variance of x². 100 independent "
    "draws give about 0.01 for one parameter.",
    "Kernel": "The rule by which a sampler goes from one draw to the next.",
    "Kernel case": "It tests a kernel from exact draws, so the chains need not mix.",
    "Replicate": "One draw of the parameters from the prior, one data set from them, and a short "
    "chain that starts at those parameters.",
    "Pareto k": "How heavy the tail of the importance weights is. Above 0.7, a few draws decide "
    "everything.",
    "MLE": "Maximum likelihood estimate: the parameters that make the data most probable.",
    "MAP": "Maximum a posteriori estimate: the highest point of prior times likelihood.",
    "ELPD": "Expected log predictive density: how well the model predicts each observation when "
    "that one is left out (LOO). Higher is better. p_loo is the effective number of parameters.",
    "AIC": "Like BIC, a measure of misfit with a penalty for each parameter. Lower is better.",
}


def insert_definitions(blocks: Sequence[Block]) -> Iterator[Block]:
    """Yield `blocks` with new terms defined after a text block, or before any other block."""
    remaining = dict(DEFINITIONS)
    for block in blocks:
        text = repr(block)
        new_terms = [
            term for term in remaining if re.search(rf"(?<![\w\[]){term}s?\b(?![\[_])", text, re.I)
        ]
        if not new_terms:
            yield block
            continue
        definitions = Terms({term: remaining.pop(term) for term in new_terms})
        if isinstance(block, Badge | Text | Item):
            yield from (block, definitions)
        else:
            yield from (definitions, block)
