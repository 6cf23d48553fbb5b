"""Dispatch from a result to the page builder for its kind."""

from dataclasses import replace

from mcparity.reporting import results
from mcparity.reporting.document import Document
from mcparity.reporting.pages import audit, bench, calibration, fit, geweke, two_samples, validation
from mcparity.reporting.pages.terms import insert_definitions

_PAGE_MODULES = {
    "validate": validation,
    "audit": audit,
    "calibrate": calibration,
    "bench": bench,
    "fit": fit,
    "geweke": geweke,
    "compare": two_samples,
}


def build_document(result: results.Result, *, plots: bool) -> Document:
    """Build the document for `result`, with definitions of terms, and figures if `plots`."""
    document: Document = _PAGE_MODULES[result.kind].build_page(result, plots)
    return replace(document, blocks=list(insert_definitions(document.blocks)))
