import errno
import json
import re
import shutil
from pathlib import Path

import arviz as az
import pytest
from markdown_it import MarkdownIt

import mcparity
from mcparity.reporting.document import Terms
from mcparity.reporting.pages.render import build_document

MARKUP_INJECTION = "=cmd|<img src=x onerror=alert(1)>[a](http://b)$\\x$[/red]\x1b[2J"


@pytest.fixture(scope="module")
def report():
    def raise_markup_error(target, start, steps, rng):
        raise ValueError(MARKUP_INJECTION)

    raise_markup_error.__name__ = MARKUP_INJECTION
    return mcparity.validate("normal", ["adaptive", raise_markup_error], case="tutorial", workers=1)


@pytest.mark.lowest
def test_the_json_has_the_documented_keys_and_the_draws_open_in_arviz(report, tmp_path):
    report.write(tmp_path, plots=False)
    record = json.loads((tmp_path / "report.json").read_text(), parse_constant=pytest.fail)
    run = record["runs"][0]
    assert (record["format"], record["verdict"]) == (1, "fail")
    assert {"model", "case", "sampler", "verdict", "reason", "ess_per_second"} <= run.keys()
    documented_keys = {
        "mean",
        "sd",
        "r_hat",
        "ess_bulk",
        "ess_tail",
        "reference_mean",
        "reference_sd",
    }
    assert documented_keys <= run["parameters"]["mu"].keys()
    summary = az.summary(az.from_netcdf(tmp_path / run["draws_file"]), round_to="none")
    assert summary.loc["mu", "mean"] == pytest.approx(run["parameters"]["mu"]["mean"], abs=0.05)


def test_rendering_again_gives_the_same_pages(report, tmp_path):
    report.write(tmp_path / "a")
    mcparity.load_report(tmp_path / "a").write(tmp_path / "b")
    for name in ("report.html", "report.md"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


def select_old_keys(new, old):
    """Return `new` without the keys that `old` lacks, recursively."""
    if isinstance(new, dict):
        return {key: select_old_keys(new[key], old[key]) for key in old}
    if isinstance(new, list):
        return [select_old_keys(*pair) for pair in zip(new, old, strict=True)]
    return new


@pytest.mark.parametrize(
    "name",
    [
        *(f"format-1/{kind}" for kind in ("validate", "calibrate", "bench", "fit")),
        *(f"format-1/{kind}" for kind in ("geweke", "compare")),
        *(f"format-1-release-0.2.0/{kind}" for kind in ("validate", "bench", "fit")),
        "format-1-audit/audit",
    ],
)
@pytest.mark.lowest
def test_stored_reports_of_format_1_round_trip(root, tmp_path, name):
    """tests/stored holds what a release wrote. Never write those files again."""
    shutil.copytree(root / "tests/stored" / name, tmp_path, dirs_exist_ok=True)
    before = json.loads((tmp_path / "report.json").read_text())
    mcparity.load_report(tmp_path).write(tmp_path)
    after = json.loads((tmp_path / "report.json").read_text())
    assert select_old_keys(after | {"files": None}, before) == before | {"files": None}
    assert all((tmp_path / name).exists() for name in before["files"])


@pytest.mark.parametrize(
    "term",
    ["R-hat", "ESS", "MCSE", "ECDF", "Correlation", "Coskewness", "Cokurtosis"],
)
def test_a_term_is_defined_once_and_where_it_first_appears(report, term):
    blocks = build_document(report, plots=False).blocks
    (definition_index,) = [
        i for i, b in enumerate(blocks) if isinstance(b, Terms) and term in b.definitions
    ]
    usage_indices = [i for i, b in enumerate(blocks) if re.search(rf"\b{term}\b", repr(b), re.I)]
    assert (
        abs(definition_index - min(i for i in usage_indices if not isinstance(blocks[i], Terms)))
        == 1
    )


def test_only_unedited_generated_files_are_deleted(report, tmp_path):
    report.write(tmp_path)
    edited, stale = sorted((tmp_path / "figures").iterdir())[:2]
    user_files = [tmp_path / "notes.txt", tmp_path / "figures/mine.png", edited]
    for path in user_files:
        path.write_text("mine")
    report.write(tmp_path, plots=False)
    assert [path.read_text() for path in user_files] == ["mine"] * 3
    assert not stale.exists()


def test_a_report_from_another_program_is_never_overwritten(report, tmp_path):
    (tmp_path / "report.md").write_text("my thesis")
    with pytest.raises(mcparity.InputError, match="not written by mcparity"):
        report.write(tmp_path)
    assert (tmp_path / "report.md").read_text() == "my thesis"


def test_a_full_disk_leaves_the_previous_report_intact(report, tmp_path, monkeypatch):
    report.write(tmp_path, plots=False)
    before = {p: p.read_bytes() for p in tmp_path.rglob("*") if p.is_file()}
    write = Path.write_bytes

    def write_to_full_disk(path, content):
        write(path, content[:10])
        if "report.md" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_to_full_disk)
    with pytest.raises(mcparity.InputError, match="No space left"):
        report.write(tmp_path, plots=False)
    assert {p: p.read_bytes() for p in tmp_path.rglob("*") if p.is_file()} == before


@pytest.mark.parametrize(
    ("text", "message"), [("{", "damaged"), ('{"format": 2}', "newer format"), ("[]", "damaged")]
)
def test_an_unreadable_report_gets_a_message(tmp_path, text, message):
    (tmp_path / "report.json").write_text(text)
    with pytest.raises(mcparity.InputError, match=message):
        mcparity.load_report(tmp_path)


@pytest.mark.slow
def test_user_supplied_names_are_escaped_in_every_view(report, tmp_path):
    data = {"subject": [MARKUP_INJECTION] * 3 + ["b"] * 3, "value": [1, 2, 4] * 2}
    for name, result in (("validate", report), ("fit", mcparity.fit("normal", data))):
        page = result.write(tmp_path / name).read_text()
        markdown = (
            MarkdownIt("commonmark")
            .enable("table")
            .render((tmp_path / name / "report.md").read_text())
        )
        for html in (page, markdown, result._repr_html_()):
            assert "&lt;img src=x" in html
            assert "<img src=x" not in html
            assert "<a " not in html
        assert "[/red]" in repr(result)
        assert "\x1b" not in repr(result)
    for file_name in ("estimates.csv", "trials.csv"):
        assert (tmp_path / "fit" / file_name).read_text().splitlines()[1].startswith("'=cmd")


@pytest.mark.parametrize("width", [1200, 380])
@pytest.mark.slow
def test_the_page_shows_the_verdict_and_every_image_with_no_network(report, tmp_path, width):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    page_url = report.write(tmp_path).as_uri()
    requests = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.goto(page_url)
        assert page.inner_text(".answer") == "✗ Of 2 runs, 1 fails and 1 passes."
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [1100] * 3
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert [url for url in requests if not url.startswith("data:")] == [page_url]
