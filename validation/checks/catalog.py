"""The checks of a sampler or a file, in order."""

from dataclasses import replace

from mcparity.validation.checks.agreement import AGREEMENT
from mcparity.validation.checks.audit import AUDIT_CHECK
from mcparity.validation.checks.confirmation import CONFIRMATION
from mcparity.validation.checks.convergence import CONVERGENCE, WARMUP
from mcparity.validation.checks.invariance import EXTENDED_INVARIANCE_CHECK, INVARIANCE_CHECK
from mcparity.validation.checks.model import DENSITY, REFERENCE, REFERENCE_COVERAGE
from mcparity.validation.checks.movement import MOVEMENT
from mcparity.validation.checks.stored_draws import BURN_IN, COVERAGE
from mcparity.validation.checks.validity import SEEDING, STATE, VALIDITY
from mcparity.validation.checks.variants import (
    create_common_start_check,
    create_full_run_check,
    create_step_size_check,
)
from mcparity.validation.checks.weights import WEIGHTS

# After the audit has found a bug, the invariance test still shows the size of its effect.
_INVARIANCE_CHECK = replace(INVARIANCE_CHECK, follows_failure_of=AUDIT_CHECK.name)
# They take a short run and a few thousand short calls, and find most bugs.
SCREENING_CHECKS = (DENSITY, REFERENCE, VALIDITY, AUDIT_CHECK, STATE, _INVARIANCE_CHECK, SEEDING)
_MAIN_CHECKS = (
    *SCREENING_CHECKS,
    EXTENDED_INVARIANCE_CHECK,
    REFERENCE_COVERAGE,
    MOVEMENT,
    WEIGHTS,
    BURN_IN,
    CONVERGENCE,
    AGREEMENT,
    COVERAGE,
    WARMUP,
    CONFIRMATION,
)
# A variant of a run does not change what the audit measures.
_REPEATED_CHECKS = tuple(check for check in _MAIN_CHECKS if check is not AUDIT_CHECK)
CHECKS = (
    *_MAIN_CHECKS,
    create_common_start_check(_REPEATED_CHECKS),
    create_full_run_check(_REPEATED_CHECKS),
    create_step_size_check(_REPEATED_CHECKS),
)
