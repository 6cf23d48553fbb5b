"""One set of draws, compared with the reference."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

from mcparity.samplers.protocol import Cost
from mcparity.samplers.runner import ChainRunner
from mcparity.validation.compare import Comparison
from mcparity.validation.records import WeightDiagnostics
from mcparity.validation.statistics.convergence import Convergence
from mcparity.validation.statistics.weights import diagnose_weights


@dataclass(frozen=True)
class Observation:
    """The comparison of a run or a file, and what else a report shows of it."""

    comparison: Comparison
    draw_count: int  # Over all chains, before warm-up is dropped and before thinning.
    move_rate: float = math.nan
    divergences: int = 0
    pareto_k: float = math.nan
    weights: WeightDiagnostics = field(default_factory=WeightDiagnostics)
    cost: Cost = field(default_factory=Cost)

    @classmethod
    def from_chains(cls, chains: ChainRunner, comparison: Comparison) -> Self:
        comparison = comparison.with_diagnostics
        weights = diagnose_weights(chains.log_weights)
        if weights.calls:  # R-hat then measures how far the calls' answers spread.
            excess_variance = max(comparison.convergence.r_hat**2 - 1, 0)
            weights = replace(weights, spread=math.sqrt(excess_variance))
        return cls(
            comparison,
            chains.draw_count,
            chains.move_statistics.acceptance_rate,
            chains.divergences,
            weights.effective_pareto_k,
            weights,
            chains.cost,
        )

    @property
    def convergence(self) -> Convergence:
        return self.comparison.convergence
