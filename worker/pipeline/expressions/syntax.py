"""Cuts Python's expression syntax down to a small tree. Whatever is not listed here is refused."""

import ast
import keyword
import math
import re
import warnings
from typing import Any

from worker.pipeline.expressions.operators import FUNCTIONS, INT_LIMIT, number
from worker.pipeline.hints import quoted, suggest

# ("field", path), ("value", literal), ("list", *literals), or (operator or function, *trees).
# A list that holds more than literals is ("any of", *trees).
Tree = tuple[Any, ...]

MAX_LENGTH = 65_536
MAX_DEPTH = 64

_SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.And: "and",
    ast.Or: "or",
    ast.USub: "negative",
    ast.UAdd: "positive",
}
_JSON_LITERALS = {"true": True, "false": False, "null": None}
_REFUSALS: dict[type[ast.AST], str] = {
    ast.Pow: "** is not allowed. Write x * x, or sqrt(x).",
    ast.BitAnd: "& is not allowed. Write and.",
    ast.BitOr: "| is not allowed. Write or.",
    ast.Invert: "~ is not allowed. Write not.",
    ast.IfExp: "if and else are not allowed. Use and, or, or coalesce(x, y).",
    ast.Subscript: 'indexing is not allowed. Write a.b, or field("a.b-c") for an odd name.',
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), "a list can only follow in or not in."),
}
# Spellings from SQL and C, tried in order on text that Python can't parse.
_FOREIGN = (
    (r"#", "It can't hold a comment."),
    (r"&&|\bAND\b", "Write and."),
    (r"\|\||\bOR\b", "Write or."),
    (r"===|!==|<>", "Compare with == or !=."),
    (r"(?<![=!<>:])=(?!=)", "Compare with ==."),
    (r"\bIS\b", "Write is None, or is not None."),
    (r"!(?!=)|\bNOT\b", "Write not."),
    (r"\bIN\b", "Write in."),
    (r"(?i)\blike\b", 'Use startswith(x, "a"), endswith(x, "a") or "a" in x.'),
    (r"[\u2018\u2019\u201c\u201d]", "Use straight quotes."),
    (r"\$key", "The record's key is the column key in when and derive; where can't read it."),
    (r"[0-9]\s*%\s*(?:$|\)|and\b|or\b)", "Write a percentage as a fraction, such as 0.05."),
)
_STRING = re.compile(r"""("[^"]*"|'[^']*')""")


def parse(text: str) -> Tree:
    """Raises ValueError, with a message that says how to fix the text."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the expression is longer than {MAX_LENGTH:,} characters.")
    source = re.sub(r"[\r\n\f]", " ", text).strip()
    if not source:
        raise ValueError("the expression is empty.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            body = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"{quoted(source)} is not an expression. {_fix(source, error)}") from None
    except (RecursionError, MemoryError):
        raise ValueError(f"the expression nests deeper than {MAX_DEPTH} levels.") from None
    encoded = source.encode()
    try:
        # Line breaks became spaces, so a comment would swallow every line after it.
        if b"#" in encoded[body.end_col_offset :]:
            raise ValueError("an expression can't hold a comment.")
        return _Reader(encoded).read(body, 0)
    except ValueError as error:
        raise ValueError(f"in {quoted(source)}, {error}") from None


def _fix(source: str, error: Exception) -> str:
    code = _STRING.sub('""', source)
    for pattern, fix in _FOREIGN:
        if re.search(pattern, code):
            return fix
    for word in re.findall(r"[\w.@$]+", code):
        reserved = any(map(keyword.iskeyword, word.split(".")))
        if word not in {"and", "or", "not", "in", "is", "None", "True", "False"} and (
            reserved or re.match(r"[@$]\w|[0-9]+[a-df-z_]", word)
        ):
            return f"If {quoted(word)} is a field, write field({quoted(word)})."
    detail = error.msg if isinstance(error, SyntaxError) else "it holds an invalid character"
    return f"Python says: {detail.rstrip('.')}."


class _Reader:
    def __init__(self, source: bytes) -> None:
        self._source = source

    def read(self, node: ast.expr, depth: int) -> Tree:
        if depth > MAX_DEPTH:
            raise ValueError(f"operators nest deeper than {MAX_DEPTH} levels.")
        depth += 1
        match node:
            case ast.Constant(value):
                return ("value", self._literal(value, node))
            case ast.Name(name) if name in _JSON_LITERALS:
                return ("value", _JSON_LITERALS[name])
            case ast.Name() | ast.Attribute():
                return ("field", self._path(node))
            case ast.UnaryOp(ast.Not(), operand):
                return ("not", self.read(operand, depth))
            case ast.UnaryOp(sign, operand):
                symbol, tree = self._symbol(sign, node), self._operand(operand, depth)
                if tree[0] == "value" and type(tree[1]) in (int, float):
                    return ("value", -tree[1] if symbol == "negative" else tree[1])
                return (symbol, tree)
            case ast.BinOp(left, op, right):
                symbol = self._symbol(op, node)
                return (symbol, self._operand(left, depth), self._operand(right, depth))
            case ast.BoolOp(op, values):
                return (self._symbol(op, node), *(self.read(value, depth) for value in values))
            case ast.Compare():
                return self._comparison(node, depth)
            case ast.Call():
                return self._call(node, depth)
        raise self._refusal(node, node)

    def _text(self, node: ast.expr) -> str:
        return self._source[node.col_offset : node.end_col_offset].decode()

    def _refusal(self, part: ast.AST, node: ast.expr) -> ValueError:
        return ValueError(_REFUSALS.get(type(part), f"{quoted(self._text(node))} is not allowed."))

    def _symbol(self, op: ast.AST, node: ast.expr) -> str:
        if type(op) not in _SYMBOLS:
            raise self._refusal(op, node)
        return _SYMBOLS[type(op)]

    def _literal(self, value: object, node: ast.expr) -> object:
        if isinstance(value, str):
            if re.search(r"[\ud800-\udfff]", value):
                raise ValueError("a text is not valid Unicode.")
        elif isinstance(value, int | float):
            if value == math.inf or value >= INT_LIMIT:
                raise ValueError("a number is too large.")
        elif value is not None:
            raise self._refusal(node, node)
        return value

    def _operand(self, node: ast.expr, depth: int) -> Tree:
        tree = self.read(node, depth)
        if tree[0] == "value" and isinstance(tree[1], str) and number(tree[1]) is None:
            raise ValueError(f"arithmetic needs numbers, and {quoted(tree[1])} is text.")
        return tree

    def _path(self, node: ast.expr) -> str:
        # Names come from the source because Python normalises them: µs would become μs.
        names = []
        while isinstance(node, ast.Attribute):
            names.append(self._source[node.value.end_col_offset : node.end_col_offset].decode())
            node = node.value
        if not isinstance(node, ast.Name):
            raise ValueError('only names can be joined by dots. Write field("a.b-c").')
        if len(names) > MAX_DEPTH:
            raise ValueError(f"a field nests deeper than {MAX_DEPTH} levels.")
        names.append(self._text(node))
        path = [name.replace(")", "").replace(".", "").strip() for name in reversed(names)]
        if any(name.startswith("__") and name.endswith("__") for name in path):
            dotted = quoted(".".join(path))
            raise ValueError(f"attributes are not allowed. For a field, write field({dotted}).")
        return ".".join(path)

    def _comparison(self, node: ast.Compare, depth: int) -> Tree:
        # The middle of a < b < c appears twice in the tree, so nested chains would double it.
        middle = (inner for operand in node.comparators[:-1] for inner in ast.walk(operand))
        if any(isinstance(inner, ast.Compare) for inner in middle):
            raise ValueError("a comparison can't be the middle of another. Join them with and.")
        links: list[Tree] = []
        left = self.read(node.left, depth)
        for op, operand in zip(node.ops, node.comparators, strict=True):
            if left[0] == "list":
                raise ValueError(_REFUSALS[ast.List])
            if isinstance(op, ast.In | ast.NotIn):
                right = self._container(operand, depth)
                link = ("in", left, right)
                links.append(link if isinstance(op, ast.In) else ("not", link))
            else:
                right = self.read(operand, depth)
                links.append((self._comparator(op, right, node), left, right))
            left = right
        return links[0] if len(links) == 1 else ("and", *links)

    def _comparator(self, op: ast.cmpop, right: Tree, node: ast.expr) -> str:
        if not isinstance(op, ast.Is | ast.IsNot):
            return self._symbol(op, node)
        if right != ("value", None):
            raise ValueError("is only goes with None. Compare with == or !=.")
        return "==" if isinstance(op, ast.Is) else "!="

    def _container(self, node: ast.expr, depth: int) -> Tree:
        if not isinstance(node, ast.List | ast.Tuple | ast.Set):
            tree = self.read(node, depth)
            if tree[0] == "value" and not isinstance(tree[1], str):
                raise ValueError("in needs a list. Write it in square brackets.")
            return tree
        elements = [self.read(element, depth) for element in node.elts]
        if all(element[0] == "value" for element in elements):
            return ("list", *(element[1] for element in elements))
        return ("any of", *elements)

    def _call(self, node: ast.Call, depth: int) -> Tree:
        names = [*FUNCTIONS, "field"]
        match node.func:
            case ast.Name(name) if name in names:
                pass
            case ast.Attribute(attr=name) if name in FUNCTIONS:
                raise ValueError(f"methods are not allowed. Write {FUNCTIONS[name].usage}.")
            case ast.Name(name) | ast.Attribute(attr=name):
                raise ValueError(f"{quoted(name)} is not a function. {suggest(name, names)}")
            case _:
                raise self._refusal(node, node)
        if name == "field":
            match node:
                case ast.Call(args=[ast.Constant(str(path))], keywords=[]) if path:
                    return ("field", self._literal(path, node))
            raise ValueError('field takes one quoted name, as in field("user-agent").')
        function = FUNCTIONS[name]
        if node.keywords or not function.fewest <= len(node.args) <= function.most:
            raise ValueError(f"{name} is called as {function.usage}.")
        return (name, *(self.read(argument, depth) for argument in node.args))
