"""Derives Cython's .pxd declarations from the Python source, at build time.

One compiled module can extend another's classes, and call them in C, only through a .pxd file.
Written by hand, those would repeat every attribute and signature. Cython refuses an attribute that
is declared in both files, so the build compiles a copy with the declaring lines left blank.
"""

import ast
from pathlib import Path

C_TYPES = {"i64": "long long", "bint": "bint", "float": "double", "p_longlong": "long long*"}
BUILTINS = {"bytearray", "bytes", "dict", "list", "set", "str", "tuple"}
KEYWORDS = {"cython.ccall": "cpdef", "cython.cfunc": "cdef"}


def declare(sources: dict[Path, str]) -> dict[Path, str]:
    """For each module, its .pxd and the copy to compile."""
    trees = {path: ast.parse(text) for path, text in sources.items()}
    exported = {
        ".".join(path.with_suffix("").parts): {node.name for node in _classes(tree)}
        for path, tree in trees.items()
    }
    overridable = {
        member.name
        for tree in trees.values()
        for node in _classes(tree)
        for member in node.body
        if isinstance(member, ast.FunctionDef) and "cython.final" not in _decorators(node)
    }
    files = {}
    for path, tree in trees.items():
        module = _Module(sources[path], tree, exported, overridable)
        files[path] = "\n".join(module.source) + "\n"
        files[path.with_suffix(".pxd")] = "\n".join(module.declarations) + "\n"
    return files


def _decorators(node: ast.ClassDef | ast.FunctionDef) -> dict[str, ast.expr]:
    return {ast.unparse(decorator): decorator for decorator in node.decorator_list}


def _classes(tree: ast.Module) -> list[ast.ClassDef]:
    classes = (node for node in tree.body if isinstance(node, ast.ClassDef))
    return [node for node in classes if "cython.cclass" in _decorators(node)]


class _Module:
    def __init__(
        self, text: str, tree: ast.Module, exported: dict[str, set[str]], overridable: set[str]
    ) -> None:
        self.overridable = overridable
        self.source = text.splitlines()
        # The directive takes the docstring's first line, so that no line changes its number.
        self.blank(tree.body[0])
        self.source[0] = "# cython: infer_types=True, wraparound=False"
        self.declarations = ["cimport cython"]
        self.classes = {node.name for node in _classes(tree)}
        for node in tree.body:
            if isinstance(node, ast.ImportFrom) and node.module in exported:
                for name in sorted(exported[node.module] & {alias.name for alias in node.names}):
                    self.classes.add(name)
                    self.declarations.append(f"from {node.module} cimport {name}")
        for node in _classes(tree):
            self.add_class(node)

    def blank(self, node: ast.stmt | ast.expr) -> None:
        for number in range(node.lineno - 1, node.end_lineno or node.lineno):
            self.source[number] = ""

    def add_class(self, node: ast.ClassDef) -> None:
        decorators = _decorators(node)
        final = "cython.final" in decorators
        if final and node.bases:
            # Cython can't declare a final class that overrides, so its own C methods are final.
            self.blank(decorators["cython.final"])
        elif final:
            self.declarations.append("@cython.final")
        base = f"({ast.unparse(node.bases[0])})" if node.bases else ""
        self.declarations += [f"cdef class {node.name}{base}:", "    pass"]
        for member in node.body:
            if isinstance(member, ast.AnnAssign):
                self.blank(member)
                kind = self.c_type(member.annotation)
                public = "" if kind.endswith("*") else "public "
                self.declarations.append(f"    cdef {public}{kind} {ast.unparse(member.target)}")
            elif isinstance(member, ast.FunctionDef):
                own = "cython.cfunc" in _decorators(member) and member.name not in self.overridable
                if marked := _decorators(member).get("final"):
                    self.blank(marked)
                if marked or (final and node.bases and own):
                    self.declarations.append("    @cython.final")
                self.add_method(member)

    def add_method(self, node: ast.FunctionDef) -> None:
        for name, decorator in _decorators(node).items():
            if name in KEYWORDS:
                self.blank(decorator)
                typed = [f"{self.c_type(arg.annotation)} {arg.arg}" for arg in node.args.args[1:]]
                signature = f"{node.name}({', '.join(['self', *typed])})"
                self.declarations.append(
                    f"    {KEYWORDS[name]} {self.c_type(node.returns)} {signature}"
                )

    def c_type(self, annotation: ast.expr | None) -> str:
        match annotation:
            case ast.Name(id=name) if name in C_TYPES:
                return C_TYPES[name]
            case ast.Attribute(value=ast.Name(id="cython"), attr=name):
                return name
            case ast.Name(id=name) if name in BUILTINS | self.classes:
                return name
            case ast.BinOp(left=left, right=ast.Constant(value=None)):
                return self.c_type(left)
            case ast.Subscript(value=ast.Name(id="list"), slice=ast.Name(id=item)):
                return f"list[{item}]" if item in self.classes else "list"
            case ast.Subscript(value=container):
                return self.c_type(container)
        return "object"  # for None too: after a void call, C must ask Python for any error
