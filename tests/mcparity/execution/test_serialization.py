"""A user's modules are pickled by value, and installed ones by reference."""

import site
import sys
import sysconfig
from types import ModuleType

import cloudpickle
import pytest

from mcparity.execution import serialization


@pytest.fixture
def is_pickled_by_value(monkeypatch):
    """Return a function that registers a module with the given file, and reports the result."""
    registered = []
    monkeypatch.setattr(cloudpickle, "register_pickle_by_value", registered.append)

    def register_module(directory):
        module = ModuleType("sampler_library")
        module.__file__ = f"{directory}/sampler_library.py"
        monkeypatch.setitem(sys.modules, module.__name__, module)
        serialization.register_by_value(module)
        return module in registered

    serialization._get_installation_directories.cache_clear()
    yield register_module
    serialization._get_installation_directories.cache_clear()


@pytest.mark.parametrize(
    "directory",
    [
        "/usr/lib/python3/dist-packages",
        "/opt/other/lib/python3.12/site-packages",
        sysconfig.get_path("stdlib"),
        sysconfig.get_path("purelib"),
    ],
    ids=["debian", "other environment", "stdlib", "purelib"],
)
def test_installed_module_is_pickled_by_reference(is_pickled_by_value, directory):
    assert not is_pickled_by_value(directory)


def test_site_directory_of_any_name_holds_installed_modules(
    is_pickled_by_value, monkeypatch, tmp_path
):
    monkeypatch.setattr(site, "getsitepackages", lambda: [str(tmp_path / "vendor")])
    assert not is_pickled_by_value(tmp_path / "vendor")
    assert is_pickled_by_value(tmp_path / "vendor-notes")


def test_user_directory_with_a_similar_name_is_pickled_by_value(is_pickled_by_value, tmp_path):
    assert is_pickled_by_value(tmp_path / "my-site-packages-notes")
