"""Assertions that validate a sampler in a user's test suite."""

from typing import Any

from mcparity.api.audit import audit
from mcparity.api.geweke import geweke
from mcparity.api.validate import validate
from mcparity.reporting.formats.terminal import render_text
from mcparity.reporting.pages.validation import describe_problems
from mcparity.reporting.report import Audit, Geweke, Validation


def assert_parity(sampler: Any, model: Any = None, **options: Any) -> Validation:
    """Raise AssertionError, with the diagnosis, unless every run passes.

    Parameters
    ----------
    sampler, model
        As for `mcparity.validate`.
    **options
        Further keyword arguments of `mcparity.validate`.

    Returns
    -------
    Validation
        The passing report.

    Raises
    ------
    AssertionError
        If the report does not pass. An inconclusive or skipped run is not a pass.
    """
    __tracebackhide__ = True
    report = validate(model, sampler, **options)
    if not report.passed:
        raise AssertionError(
            f"{report.summary}\n{render_text(describe_problems(report))}\n{report.command}"
        )
    return report


def assert_balance(sampler: Any, model: Any = None, **options: Any) -> Audit:
    """Raise AssertionError, with the counterexample, unless every move tried is balanced.

    Parameters
    ----------
    sampler, model
        As for `mcparity.audit`.
    **options
        Further keyword arguments of `mcparity.audit`.

    Returns
    -------
    Audit
        The passing report.

    Raises
    ------
    AssertionError
        If the sampler fails, or the audit does not apply to it.
    """
    __tracebackhide__ = True
    report = audit(sampler, model, **options)
    if not report.passed:
        raise AssertionError(f"{report!r}\n{report.command}")
    return report


def assert_geweke(*functions: Any, **options: Any) -> Geweke:
    """Raise AssertionError, with the discrepant parameter, unless the kernel passes.

    Parameters
    ----------
    *functions, **options
        The positional and keyword arguments of `mcparity.geweke`.

    Returns
    -------
    Geweke
        The passing report.

    Raises
    ------
    AssertionError
        If the kernel fails, or the result is inconclusive.
    """
    __tracebackhide__ = True
    report = geweke(*functions, **options)
    if not report.passed:
        raise AssertionError(f"{report.summary}\n{report!r}")
    return report
