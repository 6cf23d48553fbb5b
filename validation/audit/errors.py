"""The exceptions that end one scripted call, or the whole audit."""

MAX_CALLS_PER_STEP = 5000  # Of the target, and of the generator. NUTS needs 1,023 at depth 10.
TOO_MANY_CALLS = (
    f"It makes over {MAX_CALLS_PER_STEP:,} calls of `target` or `rng` for one draw, as in a "
    "warm-up or an endless loop"
)


class NotApplicableError(Exception):
    """The audit cannot measure this sampler. The message is a sentence that says why."""


class HiddenStateError(NotApplicableError):
    """The sampler's next step depends on more than its last draw."""


class ManyDecisionsError(NotApplicableError):
    """The sampler's moves cannot be paired."""


class CallAborted(BaseException):
    """Raised inside a sampler to end a scripted call. `except Exception` does not catch it."""
