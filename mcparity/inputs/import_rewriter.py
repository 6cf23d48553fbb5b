"""Rewrite a user's import statements so that they run in the scope of the file's directory.

The scope is a global of the module, so it is pickled with any function sent to a worker.
"""

import ast

SCOPE_VARIABLE = "__local_modules__"
_IMPORT_FUNCTIONS = ("import_module", "__import__")


class ImportRewriter(ast.NodeTransformer):
    """Rewrites `import a.b` as `with scope.expose_packages("a"): import a.b`.

    Line numbers are preserved.
    """

    def __init__(self, current_package: str) -> None:
        self.packages: set[str] = set()
        self.deferred_packages: set[str] = set()  # Packages imported inside a function.
        self._current_package = current_package
        self._function_depth = 0

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self._function_depth += 1
        self.generic_visit(node)
        self._function_depth -= 1
        return node

    def visit_Import(self, node: ast.Import) -> ast.stmt:
        return self._wrap_import(node, [alias.name for alias in node.names])

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        if node.level or node.module is None:
            return self._wrap_import(node, [self._current_package])
        if node.module == "__future__":
            return node
        return self._wrap_import(node, [node.module])

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        function_name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        if function_name not in _IMPORT_FUNCTIONS:
            return node
        call = ast.Call(_get_scope_method("call_importer"), [node.func, *node.args], node.keywords)
        return ast.copy_location(call, node)

    def _wrap_import(self, node: ast.stmt, module_names: list[str]) -> ast.stmt:
        packages = [name.partition(".")[0] for name in module_names]
        self.packages.update(packages)
        if self._function_depth:
            self.deferred_packages.update(packages)
        call = ast.Call(
            _get_scope_method("expose_packages"), [ast.Constant(name) for name in packages], []
        )
        return ast.copy_location(ast.With([ast.withitem(call)], [node]), node)


def _get_scope_method(name: str) -> ast.expr:
    return ast.Attribute(ast.Name(SCOPE_VARIABLE, ast.Load()), name, ast.Load())
