"""Cuts Python's expression syntax down to a small tree. Whatever is not listed here is refused."""

import ast
import math
import re
import warnings
from typing import Any

from worker.base.hints import nearest, quoted, suggest
from worker.base.values import Unusable, as_number
from worker.base.zones import checked_zone
from worker.expressions.decimals import BASE64
from worker.expressions.facts import FACTS, HEADERS, RECORD_KEY, WHOLE_VALUE
from worker.expressions.functions import CLOCK_FUNCTIONS, FUNCTIONS, PATTERN_FUNCTIONS
from worker.expressions.mistakes import FUNCTION_SYNONYMS, REFUSALS, fix_for
from worker.expressions.operators import INT_LIMIT
from worker.expressions.patterns import check_pattern

# ("field", path), ("fact", name), ("value", literal), ("list", *literals), or else
# (operator or function, *trees). A list that holds more than literals is ("any of", *trees).
Tree = tuple[Any, ...]
LEAVES = ("field", "fact")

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
# A string that is never closed runs to the end, so that no text is searched twice.
_STRING = r"(\"\"\"|'''|\"|')(?:\\.|(?!\1).)*+\1?"


def parse(text: str) -> Tree:
    """Raises ValueError, with a message that says how to fix the text."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the expression is longer than {MAX_LENGTH:,} characters.")
    source = re.sub(r"[\r\n\f]", " ", text).strip()
    if not source:
        raise ValueError("the expression is empty.")
    # Python has no $ in names. An underscore is as long, so the names can be read from the source.
    masked = re.sub(rf"{_STRING}|\$", lambda found: found[0] if found[1] else "_", source)
    code = re.sub(_STRING, '""', source)
    if hyphened := re.search(rf"\{HEADERS}\.(\w[\w.]*(?:-[^\W\d][\w.]*)+)", code):
        fix = f"Write {HEADERS}[{quoted(hyphened[1])}], or put spaces around a minus."
        raise ValueError(f"in {quoted(source)}, a header's name holds a hyphen. {fix}")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            body = ast.parse(masked, mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"{quoted(source)} is not an expression. {fix_for(code, error)}") from None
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


def is_text(tree: Tree) -> bool:
    return tree[0] == "value" and isinstance(tree[1], str)


def holds_number(text: str) -> bool:
    try:
        return as_number(text) is not None
    except Unusable:
        return False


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
                return self._dotted(node, depth)
            case ast.Subscript():
                return self._subscript(node, depth)
            case ast.IfExp(test, then, otherwise):
                return ("if", *(self.read(part, depth) for part in (test, then, otherwise)))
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
        return ValueError(REFUSALS.get(type(part), f"{quoted(self._text(node))} is not allowed."))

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
        if is_text(tree) and not holds_number(tree[1]):
            fix = "To join texts, write concat(a, b)."
            raise ValueError(f"arithmetic needs numbers, and {quoted(tree[1])} is text. {fix}")
        return tree

    def _dotted(self, node: ast.expr, depth: int) -> Tree:
        # Names come from the source because Python normalises them: µs would become μs.
        names = []
        while isinstance(node, ast.Attribute):
            names.append(self._source[node.value.end_col_offset : node.end_col_offset].decode())
            node = node.value
        if not isinstance(node, ast.Name | ast.Call | ast.Subscript | ast.IfExp | ast.BoolOp):
            raise ValueError('only names can be joined by dots. Write field("a.b-c").')
        if len(names) > MAX_DEPTH:
            raise ValueError(f"a field nests deeper than {MAX_DEPTH} levels.")
        if isinstance(node, ast.Name):
            names.append(self._text(node))
        path = [name.replace(")", "").replace(".", "").strip() for name in reversed(names)]
        dotted = ".".join(path)
        if any(name.startswith("__") and name.endswith("__") for name in path):
            fix = (
                f"field({quoted(dotted)})" if isinstance(node, ast.Name) else f"x[{quoted(dotted)}]"
            )
            raise ValueError(f"attributes are not allowed. For a field, write {fix}.")
        if not isinstance(node, ast.Name):
            return ("member", self.read(node, depth), ("value", dotted))
        return _fact(path[0], ".".join(path[1:])) if dotted.startswith("$") else ("field", dotted)

    def _subscript(self, node: ast.Subscript, depth: int) -> Tree:
        outer = self.read(node.value, depth)
        match node.slice:
            case ast.Slice(lower, upper, None):
                bounds = [self._operand(bound, depth) for bound in (lower, upper) if bound]
                return ("slice", outer, *([] if lower else [("value", 0)]), *bounds)
            case ast.Slice():
                raise ValueError("a slice takes no step. Write x[first:end].")
        which = self.read(node.slice, depth)
        if outer == ("fact", HEADERS) and is_text(which) and which[1]:
            return _fact(HEADERS, which[1])
        return ("element", outer, which)

    def _comparison(self, node: ast.Compare, depth: int) -> Tree:
        # The middle of a < b < c appears twice in the tree, so nested chains would double it.
        middle = (inner for operand in node.comparators[:-1] for inner in ast.walk(operand))
        if any(isinstance(inner, ast.Compare) for inner in middle):
            raise ValueError("a comparison can't be the middle of another. Join them with and.")
        links: list[Tree] = []
        left = self.read(node.left, depth)
        for op, operand in zip(node.ops, node.comparators, strict=True):
            if left[0] == "list":
                raise ValueError(REFUSALS[ast.List])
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
            case ast.Name("substr" | "substring" | "left" as name):
                raise ValueError(f"{quoted(name)} is not a function. Write a slice, as in x[0:4].")
            case ast.Name(name) | ast.Attribute(attr=name):
                fix = suggest(name, names, FUNCTION_SYNONYMS)
                raise ValueError(f"{quoted(name)} is not a function. {fix}")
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
        arguments = [self.read(argument, depth) for argument in node.args]
        _check_literals(name, arguments)
        return (name, *arguments)


def _check_literals(name: str, arguments: list[Tree]) -> None:
    first, *texts = (tree[1] if is_text(tree) else None for tree in arguments)
    if name == "lookup" and first is None:
        raise ValueError('lookup takes its table\'s name in quotes, as in lookup("plans", id).')
    if name in PATTERN_FUNCTIONS:
        if texts[0] is None:
            raise ValueError(f'{name} takes its pattern in quotes, as in "[0-9]+".')
        check_pattern(texts[0], texts[-1] if name == "replace" else None)
    if name in CLOCK_FUNCTIONS and texts and texts[0] is not None:
        checked_zone(texts[0])
    if name == "decimal" and texts[1:] not in ([], [BASE64]):
        raise ValueError(f'decimal\'s third argument can only be "{BASE64}". It may be left out.')
    if name == "split" and texts[0] == "":
        raise ValueError("split needs a separator. For one character, write x[0].")


def _fact(name: str, rest: str) -> Tree:
    if name not in FACTS:
        meant = nearest(name, FACTS)
        fix = f"Did you mean {meant}? " if meant else f"Those are {', '.join(FACTS)}. "
        own = f"For the event's own, write field({quoted(f'{name}.{rest}' if rest else name)})."
        raise ValueError(f"{quoted(name)} is no fact of the record. {fix}{own}")
    if not rest:
        return ("fact", name)
    if name == HEADERS:
        return ("fact", f"{name}.{rest}")
    if name == WHOLE_VALUE:
        return ("member", ("fact", name), ("value", rest))
    fix = f" If it holds JSON, write parse_json({name}).{rest}." if name == RECORD_KEY else ""
    raise ValueError(f"{name} is no object, and so has no {quoted(rest)}.{fix}")
