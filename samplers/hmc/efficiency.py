"""Estimate the effective sample size per draw from a short run of many chains."""

import numpy as np
from numpy.typing import NDArray

from mcparity.core.arrays import Floats


def estimate_ess_per_draw(draws: Floats) -> float:
    """Return the ESS per draw of the slowest tail and median indicators of the coordinates."""
    low, median, high = np.quantile(draws[:, ::4], [0.05, 0.5, 0.95], axis=(0, 1))
    events = [draws < low, draws > high, (draws < low) | (draws > high), draws > median]
    times = np.sort(np.concatenate([_estimate_autocorrelation_times(event) for event in events]))
    return float(1 / times[-1 - len(times) // 16 :].mean())


def _estimate_autocorrelation_times(events: NDArray[np.bool_]) -> Floats:
    """Estimate each coordinate's time from lags 1 and 2, assuming geometric decay after them."""
    probability = np.clip(events.mean(axis=(0, 1)), 0.01, 0.99)

    def compute_autocorrelation(lag: int) -> Floats:
        switch_rate = (events[:, lag:] != events[:, :-lag]).mean(axis=(0, 1))
        return np.asarray(1 - switch_rate / (2 * probability * (1 - probability)))

    rho_1 = compute_autocorrelation(1)
    rho_2 = compute_autocorrelation(2)
    decay = np.clip(rho_2 / np.maximum(rho_1, 0.2), 0, 0.95)
    return np.asarray(np.maximum(1 + 2 * rho_1 + 2 * rho_2 / (1 - decay), 1))
