"""The results that are computed once per model, so that reusing them does not need PyMC."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcparity.core.draws import Draws
from mcparity.models.modes import Mode
from mcparity.validation.reference.gradient_check import GradientProbes
from mcparity.validation.reference.probes import DensityProbes
from mcparity.validation.reference.reference import Reference
from mcparity.validation.thresholds import MIN_MODE_MASS

type ReferenceSource = Literal["quadrature", "importance", "nuts", "exact", "file"]


@dataclass(frozen=True)
class Solution:
    reference: Reference  # Its draws are in the coordinates that samplers move in.
    source: ReferenceSource
    modes: tuple[Mode, ...]
    density_probes: DensityProbes | None  # For the check of a hand-written density.
    gradient_probes: GradientProbes | None  # For the check of a hand-written gradient.
    companion_draws: Draws | None = None  # 4,000 NUTS draws, separate or from the reference.
    companion_divergences: int = 0
    companion_error: str = ""  # Why NUTS could not run for a quadrature reference.
    can_extend: bool = False  # Whether a reference with more draws can be computed.

    @property
    def is_supplied(self) -> bool:
        """Whether the draws come from a file or an exact sampler, and not from the density."""
        return self.source in ("exact", "file")

    @property
    def is_multimodal(self) -> bool:
        main_log_mass, *other_log_masses = (mode.log_mass for mode in self.modes)
        return any(
            log_mass - main_log_mass > np.log(MIN_MODE_MASS) for log_mass in other_log_masses
        )
