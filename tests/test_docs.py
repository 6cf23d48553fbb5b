"""Follow each page literally: its `python` and `sh` blocks run in order, in an empty directory."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from mcparity.cli import commands

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_code_blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if read_code_blocks(page)], ids=lambda p: p.name
)
@pytest.mark.slow
def test_the_examples_run(page, cli, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    namespace = {"__name__": "page"}
    for language, code in read_code_blocks(page):
        if language == "python":
            exec(code, namespace)
        elif language == "sh":
            for line in code.splitlines():
                program, *arguments = shlex.split(line)
                result = cli(*arguments)
                assert (program, result.code) == ("mcparity", 0), result.out + result.err
        elif language == "console":
            # These take minutes or need a cluster, so they are only parsed.
            for line in re.findall(r"\bmcparity (.*)", code):
                name, *arguments = shlex.split(line, comments=True)
                assert commands.commands[name].make_context(name, arguments).params


@pytest.mark.slow
def test_the_readme_quotes_what_its_command_prints(cli, tmp_path):
    """Apart from the numbers, which depend on the processor's rounding."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (_, quoted), _, (_, command_lines) = read_code_blocks(PAGES[0])[:3]
    result = cli(*shlex.split(command_lines.splitlines()[0])[1:], "--no-plots")
    printed, quoted = (
        " ".join(re.sub(r"[\d,]+(\.\d+)?", "", t).split()) for t in (result.out, quoted)
    )
    assert result.code == 1
    assert [part for part in quoted.split("...") if part.strip() not in printed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_names_every_option():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    flags = {flag for c in commands.commands.values() for p in c.params for flag in p.opts}
    assert {flag for flag in flags if flag.startswith("--") and flag not in text} == set()
