"""`load_report`: read a stored report from its directory."""

from pathlib import Path

from mcparity.core.errors import InputError
from mcparity.io.report_directory import RECORD_FILE, ReportDirectory
from mcparity.reporting.report import (
    TRIALS_FILE,
    Audit,
    Benchmark,
    Calibration,
    Fit,
    Geweke,
    Report,
    TwoSamples,
    Validation,
)
from mcparity.reporting.storage import read_record

_REPORT_CLASSES = {
    report_class.kind: report_class
    for report_class in (Validation, Audit, Calibration, Benchmark, Fit, Geweke, TwoSamples)
}


def load_report(folder: str | Path) -> Report:
    """Read the report that a command wrote, with its draws and trials.

    Parameters
    ----------
    folder
        The directory that was passed as `out`.

    Returns
    -------
    Report
        The report, of the same class as the command returned.

    Raises
    ------
    InputError
        If `folder` has no readable report, or a file of draws or trials was modified.
    """
    missing_error = InputError(f"{folder} holds no {RECORD_FILE}. Give a folder that --out wrote.")
    directory = ReportDirectory(folder)
    record_path = Path(folder) / RECORD_FILE
    if not directory.has_report:
        raise missing_error
    attachments = {}
    with directory.acquire_lock():
        if not record_path.is_file():
            raise missing_error
        report = read_record(record_path, _REPORT_CLASSES)
        for name, digest in report.files.items():
            if name.endswith(".nc") or name == TRIALS_FILE:
                content = directory.read_file(name, digest)
                if content is not None:
                    attachments[name] = content
    report.load_attachments(attachments)
    return report
