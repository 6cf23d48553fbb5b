import os
import pickle
import sys
import textwrap

import cloudpickle
import pytest

from mcparity.inputs.local_modules import share_local_modules
from mcparity.inputs.specs import load_object

LAYOUTS = {
    "module": {"main.py": "import helper\ndef get(): return helper.VALUE", "helper.py": "{}"},
    "from_import": {"main.py": "from helper import *\ndef get(): return VALUE", "helper.py": "{}"},
    "deferred": {
        "main.py": "def get():\n  import helper\n  return helper.VALUE",
        "helper.py": "{}",
    },
    "dynamic": {
        "main.py": "import importlib\ndef get(): return importlib.import_module('helper').VALUE",
        "helper.py": "{}",
    },
    "indirect": {
        "main.py": "from helper import get",
        "helper.py": "def get():\n  from inner import VALUE\n  return VALUE",
        "inner.py": "{}",
    },
    "package": {
        "main.py": "from helper.outer import get",
        "helper/__init__.py": "",
        "helper/outer.py": "def get():\n  from . import inner\n  return inner.VALUE",
        "helper/inner.py": "{}",
    },
    "namespace_package": {
        "main.py": "import helper.inner\ndef get(): return helper.inner.VALUE",
        "helper/inner.py": "{}",
    },
    "circular": {
        "main.py": "from helper import VALUE\ndef get(): return VALUE",
        "helper.py": "import inner\n{}",
        "inner.py": "import helper",
    },
    "added_path": {
        "main.py": "import sys, os\npath = os.path.dirname(__file__) + '/lib'\n"
        "if path not in sys.path: sys.path.append(path)\n"
        "import helper\ndef get(): return helper.VALUE",
        "lib/helper.py": "{}",
    },
    "installed_name": {
        "main.py": "from hypothesis import VALUE\ndef get(): return VALUE",
        "hypothesis.py": "{}",
    },
}


@pytest.fixture(autouse=True)
def restore_sys_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def write_files(directory, files, value=0):
    for name, source in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source.replace("{}", f"VALUE = {value}"))
        os.utime(path, (1e9, 1e9))  # Bytecode files would take every version for the same.
    return f"{directory / 'main.py'}:get"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_directory_keeps_its_own_modules(tmp_path, layout):
    specs = [write_files(tmp_path / str(value), LAYOUTS[layout], value) for value in (1, 2)]
    with share_local_modules():
        functions = [load_object(spec) for spec in specs]
    copies = [pickle.loads(cloudpickle.dumps(function)) for function in functions]
    assert [function() for function in (*functions, *copies, *functions)] == [1, 2] * 3


@pytest.mark.parametrize("layout", LAYOUTS)
def test_edited_module_is_read_again(tmp_path, layout):
    values = [load_object(write_files(tmp_path, LAYOUTS[layout], value))() for value in (1, 2)]
    assert values == [1, 2]


def test_edited_module_spec_is_read_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = []
    for value in (1, 2):
        write_files(tmp_path, {"local_package/inner.py": "{}"}, value)
        values.append(load_object("local_package.inner:VALUE"))
    assert values == [1, 2]


def test_files_of_one_command_share_a_module(tmp_path):
    source = "from helper import DATA as get"
    write_files(tmp_path, {"main.py": source, "model.py": source, "helper.py": "DATA = []"})
    with share_local_modules():
        first, second = (load_object(f"{tmp_path / name}:get") for name in ("main.py", "model.py"))
    assert first is second
    assert load_object(f"{tmp_path / 'main.py'}:get") is not first


def test_installed_module_is_restored_after_a_local_one_shadows_it(tmp_path):
    installed = sys.modules["hypothesis"]
    load_object(write_files(tmp_path, LAYOUTS["installed_name"]))
    assert sys.modules["hypothesis"] is installed


def test_wrapper_of_the_same_name_imports_the_installed_library(tmp_path):
    write_files(tmp_path, {"hypothesis.py": "import hypothesis\nget = hypothesis.given"})
    assert load_object(f"{tmp_path / 'hypothesis.py'}:get") is sys.modules["hypothesis"].given


@pytest.mark.slow
def test_worker_runs_the_imported_helper_and_not_a_later_edit(tmp_path, python):
    (tmp_path / "helper.py").write_text("VALUE = 1")
    script = """
        from pathlib import Path
        import helper
        from mcparity.execution.processes import WorkerProcess
        from mcparity.execution.serialization import register_by_value, serialize_task

        def get_value():
            return helper.VALUE

        if __name__ == "__main__":
            Path("helper.py").write_text("VALUE = 22")
            register_by_value(get_value)
            worker = WorkerProcess(1)
            print(worker.run_task(serialize_task(get_value), None))
            worker.close()
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    assert python("script.py").strip() == "1"
