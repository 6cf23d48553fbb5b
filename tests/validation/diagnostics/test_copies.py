import numpy as np
import pytest
from scipy.signal import lfilter

from mcparity.core.draws import Draws
from mcparity.samplers.faults import Fault
from mcparity.validation.diagnostics.copies import reject_copies


def test_identical_chains_are_copies_and_antithetic_ones_are_not():
    values = lfilter([1], [1, 0.999], np.random.default_rng(0).normal(size=(16, 2000)))[:, :, None]
    reject_copies(Draws(("x",), values))
    with pytest.raises(Fault, match="Chains 1 and 17 are copies"):
        reject_copies(Draws(("x",), np.concatenate([values, values[:1] + 1])))
