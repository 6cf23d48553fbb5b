"""Public report classes: results with methods to display, write and reload them."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr

from mcparity.core.draws import Draws
from mcparity.io.draws.arrays import read_xarray
from mcparity.io.netcdf import convert_to_datatree, decode_netcdf, encode_netcdf
from mcparity.io.spreadsheets import decode_csv, encode_table
from mcparity.models.group.population import GROUP_LABEL
from mcparity.reporting import results, tables
from mcparity.reporting.fit_draws import build_fit_datatree
from mcparity.reporting.formats import html, terminal
from mcparity.reporting.pages.render import build_document
from mcparity.reporting.storage import write_report
from mcparity.validation.records import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ESTIMATES_FILE = "estimates.csv"
TRIALS_FILE = "trials.csv"
DRAWS_FILE = "draws.nc"
FIT_FILES = (ESTIMATES_FILE, TRIALS_FILE, DRAWS_FILE)
COMPARISON_FILE = "comparison.csv"
MAIN_TABLE_FILE = "tables/main.csv"
PARAMETERS_FILE = "tables/parameters.csv"


class Report(results.Result):
    """Base class of the reports that the API functions return."""

    @property
    def table(self) -> pd.DataFrame:
        """The main results, with one row per run or per quantity."""
        raise NotImplementedError

    def figures(self) -> dict[str, "Figure"]:
        """Plot the figures of the report's page.

        Returns
        -------
        dict of str to matplotlib.figure.Figure
            Newly created figures, by name.
        """
        document = build_document(self, plots=True)
        return {picture.name: picture.figure for picture in document.iter_pictures()}

    def write(
        self, folder: str | Path, *, plots: bool = True, figures: str | Sequence[str] = ()
    ) -> Path:
        """Write the report's files to a directory.

        Parameters
        ----------
        folder : str or Path
            The output directory. It is created if it does not exist.
        plots : bool, default True
            Whether to include figures.
        figures : str or sequence of str, optional
            Vector formats to write in addition to PNG: "pdf", "svg" or both.

        Returns
        -------
        Path
            The path of the HTML page.

        Raises
        ------
        InputError
            If `figures` names an unknown format, or the files cannot be written to `folder`.
        """
        if isinstance(figures, str):
            figures = [figures]
        return write_report(self, self.build_attachments(), Path(folder), plots, figures)

    def build_attachments(self) -> dict[str, bytes]:
        """Return the encoded draws and tables to store with the pages, by relative path."""
        return {MAIN_TABLE_FILE: encode_table(self.table, ".csv")}

    def load_attachments(self, contents: Mapping[str, bytes]) -> None:
        """Restore the data that report.json omits from the file `contents`, by relative path."""

    def __repr__(self) -> str:
        return terminal.render_text(build_document(self, plots=False).summary_blocks)

    def _repr_html_(self) -> str:
        return html.render_fragment(build_document(self, plots=False).summary_blocks)


class Audit(Report, results.AuditResult):
    """The report of `audit`."""

    table = property(tables.tabulate_audit)


class Calibration(Report, results.CalibrationResult):
    """The report of `calibrate`."""

    table = property(tables.tabulate_calibration)


class Benchmark(Report, results.BenchResult):
    """The report of `bench`."""

    table = property(tables.tabulate_bench)


class Geweke(Report, results.GewekeResult):
    """The report of `geweke`."""

    table = property(tables.tabulate_geweke)


class TwoSamples(Report, results.TwoSamplesResult):
    """The report of `compare`."""

    table = property(tables.tabulate_two_samples)


class Validation(Report, results.ValidationResult):
    """The report of `validate`."""

    table = property(tables.tabulate_validation)
    parameters = property(tables.tabulate_parameters)

    def draws(self, run: Run) -> xr.DataTree:
        """Return a run's thinned draws in ArviZ's format.

        Parameters
        ----------
        run : Run
            One of this report's runs.

        Returns
        -------
        xarray.DataTree
            The draws, with the model, case and sampler as attributes.

        Raises
        ------
        ValueError
            If `run` has no stored draws.
        """
        if run.draws_file not in self.stored_draws:
            raise ValueError(
                "This run has no draws, or their file is missing from the report directory."
            )
        draws = self.stored_draws[run.draws_file]
        return convert_to_datatree(draws, model=run.model, case=run.case, sampler=run.sampler)

    def build_attachments(self) -> dict[str, bytes]:
        files = super().build_attachments()
        files[PARAMETERS_FILE] = encode_table(self.parameters, ".csv")
        for run in [*self.runs, *(case.nuts for case in self.cases)]:
            if run.draws_file in self.stored_draws:
                files[run.draws_file] = encode_netcdf(self.draws(run))
        return files

    def load_attachments(self, contents: Mapping[str, bytes]) -> None:
        for path, content in contents.items():
            columns = read_xarray(decode_netcdf(content), path).columns
            # An array may be padded with NaN where the draws lacked an element.
            unpadded = {
                name: values for name, values in columns.items() if not math.isnan(values[0, 0])
            }
            self.stored_draws[path] = Draws.from_columns(unpadded)


class Fit(Report, results.FitResult):
    """The report of `fit`."""

    @property
    def table(self) -> pd.DataFrame:
        """One row per model, subject, method and parameter. The rivals' rows come last."""
        return pd.DataFrame([vars(row) for row in (*self.estimates, *self.rivals)])

    @property
    def trials(self) -> pd.DataFrame:
        """One row per observation, with the fitted model's values for it."""
        if TRIALS_FILE in self.stored_files:
            return decode_csv(
                self.stored_files[TRIALS_FILE], text_columns=("subject", "block", "choice")
            )
        frames = [
            pd.DataFrame({"subject": subject, **model.tabulate_observations(fit.point)})
            for subject, (model, fit) in self.fitted_subjects.items()
            if fit.point is not None
        ]
        if not frames:
            return pd.DataFrame({"subject": []})
        return pd.concat(frames, ignore_index=True)

    @property
    def draws(self) -> xr.DataTree:
        """Thinned MCMC draws for ArviZ, with their statistics and pointwise log-likelihood."""
        if DRAWS_FILE in self.stored_files:
            return decode_netcdf(self.stored_files[DRAWS_FILE])
        subjects = {
            subject: (model, fit.draws)
            for subject, (model, fit) in self.fitted_subjects.items()
            if fit.draws
        }
        if not subjects:
            raise ValueError("This fit holds no draws. Include the method mcmc.")
        return build_fit_datatree(
            subjects, self.group_draws, model=self.model, sampler=self.sampler
        )

    @property
    def comparison(self) -> pd.DataFrame:
        """One row per model of `against`, with the best first."""
        if not self.ranking:
            raise ValueError("This fit ranks no models. Name rivals with against=[...].")
        return pd.DataFrame([vars(row) for row in self.ranking])

    def figure(self, subject: object = None) -> "Figure":
        """Plot a subject's prior, trace, posterior and fit to the data.

        Parameters
        ----------
        subject : object, optional
            The subject's label. The default is the first subject or, for a hierarchical fit,
            the posteriors of the population parameters.

        Returns
        -------
        matplotlib.figure.Figure
            A newly created figure.

        Raises
        ------
        KeyError
            If the report has no plot data for `subject`. Only the first subjects have any.
        """
        from mcparity.reporting.plots.fit import plot_subject
        from mcparity.reporting.plots.group import plot_population

        if self.population.posterior and subject in (None, GROUP_LABEL):
            return plot_population(self.population, self.estimates)
        for data in self.portraits:
            if subject is None or data.subject == str(subject):
                return plot_subject(data, self.estimates)
        raise KeyError(f"Only the first subjects have figures. Fit again with subject={subject!r}.")

    def build_attachments(self) -> dict[str, bytes]:
        files = {ESTIMATES_FILE: encode_table(self.table, ".csv")} | self.stored_files
        if self.ranking:
            files[COMPARISON_FILE] = encode_table(self.comparison, ".csv")
        if self.fitted_subjects:
            files[TRIALS_FILE] = encode_table(self.trials, ".csv")
        if any(fit.draws for _, fit in self.fitted_subjects.values()):
            files[DRAWS_FILE] = encode_netcdf(self.draws)
        return files

    def load_attachments(self, contents: Mapping[str, bytes]) -> None:
        self.stored_files = dict(contents)
