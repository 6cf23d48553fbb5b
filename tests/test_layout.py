"""Imports run one way, and each kind of work stays in its package."""

import ast
import re
import tomllib
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

from mcparity.samplers.registry import BUILT_IN

ROOT = Path(__file__).parents[1]
LOWER_LAYERS = ["models", "samplers", "validation", "mcparity"]
# A module belongs to the longest of these that it starts with, and may import from no later one.
LAYER_ORDER = [
    "core",
    "models",
    "samplers",
    "validation",
    *(f"validation.{name}" for name in ("statistics", "reference", "compare", "solved_case")),
    *(f"validation.{name}" for name in ("diagnostics", "run_length", "pipeline", "verdict")),
    "validation.audit",
    *(f"validation.{name}" for name in ("runs", "messages", "runs.record", "runs.companion")),
    *(f"validation.{name}" for name in ("runs.rounds", "checks", "validator", "bench")),
    *(f"validation.{name}" for name in ("calibration", "geweke", "two_samples")),
    *("io", "execution", "studies", "inputs", "reporting", "api", "testing", "", "cli"),
    "__main__",
]


def get_module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(part for part in parts if part not in ("mcparity", "__init__"))


SOURCES = {
    get_module_name(path): path for top in LOWER_LAYERS for path in (ROOT / top).rglob("*.py")
}


def iter_imports(path):
    """Yield imports at any depth, including `import_module` calls with a literal name."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "import_module":
            yield from (arg.value for arg in node.args if isinstance(arg, ast.Constant))
        elif isinstance(node, ast.ImportFrom):
            package = ".".join(["mcparity"] * node.level + [node.module] * bool(node.module))
            for alias in node.names:
                qualified_name = f"{package}.{alias.name}"
                yield (
                    qualified_name
                    if qualified_name.removeprefix("mcparity.") in SOURCES
                    else package
                )


def find_internal_imports(path):
    return {n.partition(".")[2] for n in iter_imports(path) if n.split(".")[0] == "mcparity"}


GRAPH = {module: find_internal_imports(path) for module, path in SOURCES.items()}
GRAPH[""] |= find_internal_imports(ROOT / "mcparity/__init__.pyi")  # Lazy imports of the package.
GRAPH["samplers.registry"] |= {
    entry.import_path.partition(":")[0].removeprefix("mcparity.") for entry in BUILT_IN.values()
}


def test_imports_have_no_cycle():
    assert len(list(TopologicalSorter(GRAPH).static_order())) == len(SOURCES)
    with pytest.raises(CycleError):
        TopologicalSorter(GRAPH | {"reporting.results": {"reporting.pages.render"}}).prepare()


def test_imports_follow_the_layer_order():
    def get_layer_index(module):
        return LAYER_ORDER.index(
            max((p for p in LAYER_ORDER if f"{module}.".startswith(f"{p}.")), key=len)
        )

    assert [
        (a, b) for a in GRAPH for b in GRAPH[a] if get_layer_index(b) > get_layer_index(a)
    ] == []
    assert not any(module.startswith("reporting") for module in GRAPH["reporting.results"])


def test_lower_layers_import_no_table_process_or_plotting_library():
    reserved = {"pandas", "xarray", "h5py", "csv", "loky", "subprocess", "matplotlib", "rich"}
    allowed = {f"samplers.adapters.{name}": {"subprocess"} for name in ("program", "stan_programs")}
    for module, path in SOURCES.items():
        if module.split(".")[0] in ("core", *LOWER_LAYERS):
            imported = {name.split(".")[0] for name in iter_imports(path)}
            assert reserved & imported == allowed.get(module, set()), module


def test_only_the_catalog_and_their_readers_know_the_built_in_models():
    importers = {m for m in GRAPH if any(re.match(r"models\.(normal|bandit)", i) for i in GRAPH[m])}
    allowed_pattern = r"models\.(normal|bandit|catalog)|studies\.readers\.(trials|measurements)"
    assert {module for module in importers if not re.match(allowed_pattern, module)} == set()


def test_the_tests_mirror_the_source():
    directories = {
        path.parent.relative_to(ROOT / "tests") for path in ROOT.glob("tests/**/test_*.py")
    }
    assert [directory for directory in directories if not (ROOT / directory).is_dir()] == []


def test_the_architecture_page_names_files_that_exist():
    paths = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", (ROOT / "docs/architecture.md").read_text())
    assert len(paths) > 20
    assert [name for name in paths if not (ROOT / name).exists()] == []


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    packages = {module for module, path in SOURCES.items() if path.name == "__init__.py"}
    assert packages == {name.partition(".")[2] for name in listed}


def test_the_command_line_loads_no_heavy_library_until_it_runs(python):
    code = "import sys, mcparity.cli; print({'numpy', 'numba', 'pandas'} & set(sys.modules))"
    assert python("-c", code).strip() == "set()"
