"""Import a user's file with the modules beside it, isolated from other directories and calls.

`sys.modules` has one entry per name, so two samplers that each import their own `helper` would
share the first one, and an edited `helper` would never be read again. Each import statement in a
user's file therefore runs inside `LocalModules.expose_packages`, which selects that directory's
module.
"""

import ast
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from importlib import import_module, invalidate_caches
from importlib.machinery import FrozenImporter, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
from zlib import crc32

import cloudpickle

from mcparity.core.errors import InputError
from mcparity.inputs.import_rewriter import SCOPE_VARIABLE, ImportRewriter

_import_lock = threading.RLock()
_added_paths: list[str] = []  # Entries of `sys.path` that loading users' files has added.
_shared_scopes = ContextVar[dict[Path, "LocalModules"]]("shared_scopes")


@contextmanager
def share_local_modules() -> Iterator[None]:
    """Let all files of one directory share their local modules, for the duration of a command."""
    token = _shared_scopes.set({})
    try:
        yield
    finally:
        _shared_scopes.reset(token)


def get_local_modules(directory: Path) -> "LocalModules":
    """Return the current command's scope for `directory`, or a new scope outside a command."""
    return _shared_scopes.get({}).setdefault(directory, LocalModules(directory))


class LocalModules:
    """The modules that the files in one directory import from beside them."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.modules: dict[str, ModuleType] = {}
        self.deferred_packages: set[str] = set()  # Imported inside a function.
        self._base_path = [entry for entry in sys.path if entry not in _added_paths]
        self._search_path = [str(directory)]
        self._is_loading = False
        self._is_local: dict[str, bool] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only the modules that functions import lazily. Others are pickled as globals."""
        deferred = {
            name: module
            for name, module in self.modules.items()
            if name.partition(".")[0] in self.deferred_packages
        }
        return vars(self) | {"modules": deferred}

    def run_file(self, path: Path) -> ModuleType:
        """Execute `path` as a new module, since its text or its data may have changed."""
        module = ModuleType(f"_mcparity_file_{crc32(bytes(path)):08x}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        with self._track_sys_path():
            self.execute_module(module)
        return module

    def import_named_module(self, name: str) -> ModuleType:
        """Import `package.module`. One that is installed, or that the caller imported, is kept."""
        package = name.partition(".")[0]
        is_imported_by_caller = package in sys.modules and not _is_scoped(sys.modules[package])
        with self._track_sys_path():
            if is_imported_by_caller or self._is_installed(package):
                return import_module(name)
            with self.expose_packages(package):
                return import_module(name)

    def call_importer(self, importer: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call `importlib.import_module` or `__import__` with the named package exposed."""
        with self.expose_packages(*(str(name).partition(".")[0] for name in arguments[:1])):
            return importer(*arguments, **options)

    def execute_module(self, module: ModuleType) -> None:
        """Run the source of `module`. Bytecode files are skipped: they miss quick edits."""
        vars(module)[SCOPE_VARIABLE] = self
        cloudpickle.register_pickle_by_value(module)
        exec(self._compile_module(module), vars(module))

    @contextmanager
    def expose_packages(self, *packages: str) -> Iterator[None]:
        """Make `import package` give this directory's module, for each one that it contains."""
        with ExitStack() as stack:
            for package in filter(self._has_package, packages):
                stack.enter_context(self._activate_package(package))
            yield

    def _compile_module(self, module: ModuleType) -> CodeType:
        path = Path(str(module.__file__))
        rewriter = ImportRewriter(module.__name__.partition(".")[0])
        tree = rewriter.visit(ast.parse(path.read_bytes(), str(path)))
        self.deferred_packages |= rewriter.deferred_packages
        return compile(ast.fix_missing_locations(tree), str(path), "exec", dont_inherit=True)

    @contextmanager
    def _track_sys_path(self) -> Iterator[None]:
        """Hide other files' additions to `sys.path`, and record those of this directory."""
        with _import_lock:
            invalidate_caches()
            local_entries = [entry for entry in self._search_path if entry not in self._base_path]
            sys.path[:] = [*self._base_path, *local_entries]
            self._is_loading = True
            try:
                yield
            finally:
                self._search_path = self._get_search_path()
                self._is_loading = False
                self._is_local.clear()
                # Workers and compiled extensions still find modules through `sys.path`.
                new_entries = [entry for entry in sys.path if entry not in self._base_path]
                _added_paths[:] = dict.fromkeys([*new_entries, *_added_paths])
                sys.path[:] = [*self._base_path, *_added_paths]

    def _get_search_path(self) -> list[str]:
        if not self._is_loading:
            return self._search_path
        directory = str(self.directory)
        return [entry for entry in sys.path if entry == directory or entry not in self._base_path]

    def _is_installed(self, package: str) -> bool:
        other_entries = [
            entry for entry in self._base_path if Path(entry).resolve() != self.directory
        ]
        return PathFinder.find_spec(package, other_entries) is not None

    def _has_package(self, package: str) -> bool:
        if self._is_loading or package not in self._is_local:
            self._is_local[package] = bool(package) and self._is_local_package(package)
        return self._is_local[package]

    def _is_local_package(self, package: str) -> bool:
        """Follow `python file.py`, where a module beside the file precedes an installed one."""
        if package in self.modules:
            return True
        is_built_in = package in sys.builtin_module_names or FrozenImporter.find_spec(package)
        if is_built_in or package == "mcparity":
            return False
        spec = PathFinder.find_spec(package, self._get_search_path())
        if spec is None or "site-packages" in (spec.origin or ""):
            return False
        if self._is_installed(package):
            # A plain directory, a sibling inside a package, or a wrapper of the same name.
            is_in_package = (self.directory / "__init__.py").exists()
            return bool(spec.origin) and not is_in_package and not _has_self_import(spec)
        return not _has_loaded_extension(package, spec)

    @contextmanager
    def _activate_package(self, package: str) -> Iterator[None]:
        finder = _PackageFinder(self, package, self._get_search_path())
        with _import_lock:
            shadowed_modules = _pop_package(package)
            sys.modules.update(_select_package(self.modules, package))
            sys.meta_path.insert(0, finder)
            try:
                yield
            finally:
                sys.meta_path.remove(finder)
                self.modules.update(_select_package(sys.modules, package))
                # A package that shadows no other stays in `sys.modules`, for pickle and Numba.
                is_foreign = package in shadowed_modules and not _is_scoped(
                    shadowed_modules[package]
                )
                if is_foreign or self._is_installed(package):
                    _pop_package(package)
                    sys.modules.update(shadowed_modules)


class _PackageFinder:
    """Finds one package and its submodules, and has their source run by `LocalModules`."""

    def __init__(self, scope: LocalModules, package: str, search_path: list[str]) -> None:
        self._scope = scope
        self._package = package
        self._search_path = search_path

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != self._package:
            return None
        spec = PathFinder.find_spec(name, path or self._search_path)
        if spec is None:
            return None
        if spec.origin is None:  # A namespace package, whose path would follow `sys.path`.
            spec.submodule_search_locations = list(spec.submodule_search_locations or ())
        if spec.origin is None or isinstance(spec.loader, SourceFileLoader):
            spec.loader = _ScopedLoader(name, spec.origin or "", self._scope)
        return spec


class _ScopedLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, scope: LocalModules) -> None:
        super().__init__(name, path)
        self._scope = scope

    def exec_module(self, module: ModuleType) -> None:
        self._scope.modules[self.name] = module  # Before it runs, for circular imports.
        if not self.path:
            cloudpickle.register_pickle_by_value(module)
            return
        try:
            self._scope.execute_module(module)
        except BaseException:
            del self._scope.modules[self.name]
            raise


def _is_scoped(module: ModuleType) -> bool:
    return isinstance(getattr(module, "__loader__", None), _ScopedLoader)


def _has_self_import(spec: ModuleSpec) -> bool:
    """Return whether the single file of `spec` imports its own name, as a wrapper of it does."""
    if spec.submodule_search_locations is not None or not isinstance(spec.loader, SourceFileLoader):
        return False
    rewriter = ImportRewriter("")
    rewriter.visit(ast.parse(Path(spec.loader.path).read_bytes()))
    return spec.name in rewriter.packages


def _has_loaded_extension(package: str, spec: ModuleSpec) -> bool:
    """Return whether `package` holds compiled code, which a process can load only once."""
    loaded = _select_package(sys.modules, package).values()
    if all(str(getattr(module, "__file__", None) or ".py").endswith(".py") for module in loaded):
        return False
    loaded_origin = getattr(sys.modules.get(package), "__file__", None)
    if loaded_origin != spec.origin:
        raise InputError(
            f'The compiled module "{package}" exists twice, at {loaded_origin} and {spec.origin}. '
            "A process can load only one. Rename one, or run one command for each."
        )
    return True


def _select_package(modules: dict[str, ModuleType], package: str) -> dict[str, ModuleType]:
    prefix = f"{package}."
    return {
        name: module
        for name, module in modules.copy().items()
        if name == package or name.startswith(prefix)
    }


def _pop_package(package: str) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in _select_package(sys.modules, package)}
