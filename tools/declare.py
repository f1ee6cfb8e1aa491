"""Derives Cython's .pxd declarations from the Python source, at build time.

A compiled module can use another's classes, functions and constants in C only through a .pxd file.
By hand, those would repeat every attribute and signature. Cython refuses what is declared in both
files, so the build compiles a copy with the declaring lines blank, and every other line in place.

Of a module that has a .pxd of its own, everything is imported in C. A method marked `cython.inline`
moves to the .pxd whole, so that other modules can inline it too. Its locals take no annotations.
"""

import ast
from pathlib import Path

C_TYPES = {"i64": "long long", "float": "double", "bint": "bint", "Word": "Word", "Block": "Block"}
C_TYPES |= {"u64": "unsigned long long"}
C_TYPES |= {"p_const_uchar": "const unsigned char *", "p_uchar": "unsigned char *"}
# With no such value declared, a caller must ask Python after every call whether it failed.
FAILURES = {"long long": "except? 0x7FFFFFFFFFFFFFFF", "double": "except? -1", "bint": "except -1"}
FAILURES |= {"Block": "except? NULL", "int": "except -1", "unsigned char *": "except NULL"}
FAILURES |= {"Word": FAILURES["long long"]}
BUILTINS = {"bytearray", "bytes", "dict", "list", "set", "str", "tuple"}
KEYWORDS = {"cython.ccall": "cpdef", "cython.cfunc": "cdef"}
# The public API hands out objects of these packages, so Python can't set their attributes.
READ_ONLY = {"aggregates", "sliding", "words"}


def declare(sources: dict[Path, str], handwritten: set[str]) -> dict[Path, str]:
    """For each module, the copy to compile and its .pxd."""
    trees = {
        ".".join(path.with_suffix("").parts): ast.parse(text) for path, text in sources.items()
    }
    imports = (node for tree in trees.values() for node in tree.body)
    imported = {
        (node.module, alias.name)
        for node in imports
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    functions = {
        name: [node for node in filter(_is_c_function, tree.body) if (name, node.name) in imported]
        for name, tree in trees.items()
    }
    exported = {
        name: {node.name for node in [*filter(_is_c_class, tree.body), *functions[name]]}
        | _constants(tree).keys()
        for name, tree in trees.items()
    }
    files = {}
    for (path, text), (own, tree) in zip(sources.items(), trees.items(), strict=True):
        module = _Module(text, "readonly" if READ_ONLY & set(path.parts) else "public")
        for node in tree.body:
            if isinstance(node, ast.ImportFrom) and node.module in handwritten:
                module.add_import(node, {alias.name for alias in node.names})
            elif isinstance(node, ast.ImportFrom) and node.module in exported:
                module.add_import(node, exported[node.module])
        for name, node in _constants(tree).items():
            module.add_constant(node, name, _value(own, name, trees))
        module.classes |= {node.name for node in tree.body if _is_c_class(node)}
        for node in filter(_is_c_class, tree.body):
            module.add_class(node)
        for node in functions[own]:
            module.add_function(node, "")
        files[path] = "\n".join(module.source) + "\n"
        files[path.with_suffix(".pxd")] = "\n".join(module.declarations) + "\n"
    return files


def _decorators(node: ast.ClassDef | ast.FunctionDef) -> dict[str, ast.expr]:
    return {ast.unparse(decorator): decorator for decorator in node.decorator_list}


def _is_c_class(node: ast.stmt) -> bool:
    return isinstance(node, ast.ClassDef) and "cython.cclass" in _decorators(node)


def _is_c_function(node: ast.stmt) -> bool:
    return isinstance(node, ast.FunctionDef) and "cython.cfunc" in _decorators(node)


def _constants(tree: ast.Module) -> dict[str, ast.AnnAssign]:
    """Integers written as `NAME: Final = ...`."""
    typed = (node for node in tree.body if isinstance(node, ast.AnnAssign))
    return {node.target.id: node for node in typed if ast.unparse(node.annotation) == "Final"}


def _value(module: str, name: str, trees: dict[str, ast.Module]) -> int:
    """A constant is arithmetic on integers and other constants, which may be imported."""
    for node in trees[module].body:
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            return _value(node.module, name, trees)
    formula = _constants(trees[module])[name].value
    used = (node.id for node in ast.walk(formula) if isinstance(node, ast.Name))
    return eval(ast.unparse(formula), {other: _value(module, other, trees) for other in used})


class _Module:
    def __init__(self, text: str, access: str) -> None:
        self.source, self.access = text.splitlines(), access
        directives = [line for line in self.source[:1] if line.startswith("# cython:")]
        self.declarations = [*directives, "cimport cython"]
        self.classes: set[str] = set()

    def blank(self, node: ast.stmt | ast.expr) -> None:
        for number in range(node.lineno - 1, node.end_lineno):
            self.source[number] = ""

    def add_import(self, node: ast.ImportFrom, in_c: set[str]) -> None:
        if names := [alias.name for alias in node.names if alias.name in in_c]:
            self.declarations.append(f"from {node.module} cimport {', '.join(names)}")
            self.classes.update(names)
            self.blank(node)
            if rest := [alias for alias in node.names if alias.name not in in_c]:
                self.source[node.lineno - 1] = ast.unparse(ast.ImportFrom(node.module, rest, 0))

    def add_constant(self, node: ast.AnnAssign, name: str, value: int) -> None:
        self.blank(node)
        self.declarations += ["cdef extern from *:", f'    const long long {name} "({value}LL)"']

    def add_class(self, node: ast.ClassDef) -> None:
        # Once a class is declared, Cython heeds these only there.
        self.declarations += [
            f"@{name}" for name in ("cython.final", "cython.no_gc") if name in _decorators(node)
        ]
        base = f"({ast.unparse(node.bases[0])})" if node.bases else ""
        self.declarations += [f"cdef class {node.name}{base}:", "    pass"]
        for member in node.body:
            if isinstance(member, ast.AnnAssign):
                self.blank(member)
                kind, name = self.c_type(member.annotation), member.target.id
                hidden = kind == "Block" or name.startswith("_")
                self.declarations.append(f"    cdef {'' if hidden else self.access} {kind} {name}")
            elif isinstance(member, ast.FunctionDef):
                self.add_function(member, "    ")

    def add_function(self, node: ast.FunctionDef, indent: str) -> None:
        """A method, or with no indent, a function that another module imports."""
        decorators = _decorators(node)
        for name, decorator in decorators.items():
            if name == "final":
                self.blank(decorator)
                self.declarations.append("    @cython.final")
            elif name in KEYWORDS:
                self.blank(decorator)
                typed = [
                    f"{self.c_type(arg.annotation)} {arg.arg}" if arg.annotation else arg.arg
                    for arg in node.args.args
                ]
                result = self.c_type(node.returns)
                if name == "cython.cfunc" and ast.unparse(node.returns) == "None":
                    result = "int"  # a status is cheaper than a counted reference to None
                    self.return_zero(node)
                signature = f"{node.name}({', '.join(typed)}) {FAILURES.get(result, '')}"
                if "cython.inline" in decorators:
                    self.declarations.append(f"{indent}cdef inline {result} {signature.rstrip()}:")
                    self.declarations += self.source[node.body[0].lineno - 1 : node.end_lineno]
                    self.blank(decorators["cython.inline"])
                    self.blank(node)
                else:
                    self.declarations.append(
                        f"{indent}{KEYWORDS[name]} {result} {signature}".rstrip()
                    )

    def return_zero(self, node: ast.FunctionDef) -> None:
        for inner in ast.walk(node):
            if isinstance(inner, ast.Return) and inner.value is None:
                self.source[inner.lineno - 1] = " " * inner.col_offset + "return 0"

    def c_type(self, annotation: ast.expr | None) -> str:
        match annotation:
            case ast.Name(id=name) if name in C_TYPES:
                return C_TYPES[name]
            case ast.Name(id=name) if name in BUILTINS | self.classes:
                return name
            case ast.BinOp(left=left, right=ast.Constant(value=None)):
                return self.c_type(left)
            case ast.Subscript(value=ast.Name(id="list"), slice=ast.Name(id=item)):
                return f"list[{item}]" if item in BUILTINS | self.classes else "list"
            case ast.Subscript(value=container):
                return self.c_type(container)
        return "object"  # for None too: after a void call, C must ask Python for any error
