"""Random expressions, and a plain reading of them that shares no code with the worker."""

import ast
import functools
import math
import operator
import re

import msgspec

from tests.support.oracle.values import rounded

VALUES = [
    *(None, True, False, 0, 1, -3, 7, 500, 2**70, 0.0, 2.5, -0.5, 1e308, math.inf, math.nan),
    *(1.1 * 100, 4.35 * 100, 1.015 * 100),
    *("", "0", "1", "7", " 2.5 ", "500.0", "1e2", "NA", "-", "GET", "get", "E", "true", "false"),
    *("é 7 é", "/a/17/b/2"),
    *([], [1, "7", None], ["GET", True], {"GET": 1}),
]
BOOLEANS = ("true", "false")
FIELDS = ["a", "b", "user.id"]

_LITERALS = [v for v in VALUES if not isinstance(v, list | dict) and v == v and v != math.inf]
_CALLS = {"abs": 1, "round": 1, "floor": 1, "ceil": 1, "sqrt": 1, "log": 1, "min": 2, "max": 3}
_CALLS |= {"coalesce": 2, "len": 1, "lower": 1, "startswith": 2, "endswith": 2}
_CALLS |= {"upper": 1, "strip": 1, "text": 1, "number": 1, "concat": 3}
_PATTERNS = ["[0-9]+", "E|e", "", "x*", "$", "^.", "(é)|7", "/([a-z])"]
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def random_expression(rng, depth, numeric=False):
    def inner(numeric=False):
        return random_expression(rng, rng.randrange(depth), numeric)

    def comparator():
        return rng.choice(["==", "!=", "<", "<=", ">", ">="])

    def literals():
        return ", ".join(map(repr, rng.sample(_LITERALS, rng.randrange(4))))

    if depth == 0:
        literal = rng.choice([v for v in _LITERALS if not numeric or not isinstance(v, str)])
        return rng.choice([*FIELDS, repr(literal), repr(literal)])
    name = rng.choice(list(_CALLS))
    forms = [
        lambda: f"{inner(True)} {rng.choice(['+', '-', '*', '/', '//', '%'])} {inner(True)}",
        lambda: f"{rng.choice('+-')}{inner(True)}",
        lambda: f"{inner()} {comparator()} {inner()}",
        lambda: f"{inner()} {comparator()} {rng.choice(FIELDS)} {comparator()} {inner()}",
        lambda: rng.choice([" and ", " or "]).join(inner() for _ in range(rng.choice([2, 2, 3]))),
        lambda: f"not {inner()}",
        lambda: f"{inner()} {rng.choice(['is', 'is not'])} None",
        lambda: f"{inner()} {rng.choice(['in', 'not in'])} [{literals()}]",
        lambda: f"{inner()} in [{inner()}, {rng.choice(FIELDS)}]",
        lambda: f"{inner()} in {rng.choice(FIELDS)}",
        lambda: f"{inner()} if {inner()} else {inner()}",
        lambda: f"{rng.choice(FIELDS)}[{inner()}]",
        lambda: f"{rng.choice(FIELDS)}[{rng.choice(['', inner(True)])}:{rng.choice(['', -1, 2])}]",
        lambda: f"split({inner()}, {rng.choice([*FIELDS, repr(' '), 0])})",
        lambda: f"{rng.choice(['matches', 'extract'])}({inner()}, {rng.choice(_PATTERNS)!r})",
        lambda: f"replace({inner()}, {rng.choice(_PATTERNS)!r}, {inner()})",
        lambda: f"{name}({', '.join(inner() for _ in range(_CALLS[name]))})",
    ]
    return f"({rng.choice(forms)()})"


def to_number(value):
    if isinstance(value, int | float):
        return value + 0 if isinstance(value, bool) else value
    for read in (int, float):
        try:
            return read(value)
        except (TypeError, ValueError):
            pass
    return None


def to_text(value):
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return str(int(value))
    if isinstance(value, int | float) and value - value == 0:
        return msgspec.json.encode(value).decode()
    return value if isinstance(value, str) else None


def to_whole(value):
    number = to_number(value)
    return (
        int(number)
        if number is not None and number - number == 0 and number == int(number)
        else None
    )


def is_true(value):
    return bool(value) and value not in ("0", "0.0", "false", "FALSE")


def are_equal(a, b):
    for text, other in ((a, b), (b, a)):
        if isinstance(text, str) and isinstance(other, bool) and text.lower() in BOOLEANS:
            return (text.lower() == "true") == other
        if isinstance(text, str) and isinstance(other, int | float):
            return to_number(text) == other
    return a == b


def calculate(function, *values):
    try:
        return function(*map(to_number, values))
    except (TypeError, ValueError, ArithmeticError):
        return None


def compare(op, a, b, is_quoted=False):
    if isinstance(op, ast.NotEq | ast.IsNot):
        return not are_equal(a, b)
    if isinstance(op, ast.Eq | ast.Is):
        return are_equal(a, b)
    if isinstance(op, ast.NotIn):
        return not compare(ast.In(), a, b)
    if isinstance(op, ast.In):
        if isinstance(b, list):
            return any(are_equal(a, element) for element in b)
        return isinstance(a, str) and isinstance(b, str | dict) and a in b
    if isinstance(a, str) and isinstance(b, str) and (is_quoted or None in map(to_number, (a, b))):
        return _OPERATORS[type(op)](a, b)
    return bool(calculate(_OPERATORS[type(op)], a, b))


def extract(text, pattern):
    match = re.search(pattern, text)
    return match and match[1 if match.re.groups else 0]


ON_TEXT = {
    **{name: getattr(str, name) for name in ("lower", "upper", "strip", "startswith", "endswith")},
    "len": len,
    "text": str,
    "concat": lambda *texts: "".join(texts),
    "split": lambda text, separator: text.split(separator) if separator else None,
    "matches": lambda text, pattern: re.search(pattern, text) is not None,
    "extract": extract,
    "replace": lambda text, pattern, new: re.sub(pattern, lambda _: new, text),
}


def subscript(outer, which):
    if isinstance(which, list) and which[:1] == [slice]:
        outer = outer if isinstance(outer, list) else to_text(outer)
        bounds = [bound if bound is ... else to_whole(bound) for bound in which[1:]]
        if outer is None or None in bounds:
            return None
        return outer[slice(*(None if bound is ... else bound for bound in bounds))]
    try:
        return outer[to_text(which) if isinstance(outer, dict) else to_whole(which)]
    except (TypeError, LookupError):
        return None


def call(name, values):
    if name == "coalesce":
        return values[1] if values[0] is None else values[0]
    if name == "len" and isinstance(values[0], list | dict):
        return len(values[0])
    if name in ON_TEXT:
        texts = list(map(to_text, values))
        is_test = name in ("startswith", "endswith", "matches")
        return (False if is_test else None) if None in texts else ON_TEXT[name](*texts)
    if name == "number":
        return to_number(values[0])
    function = {"abs": abs, "round": round, "min": min, "max": max}.get(name) or getattr(math, name)
    if name in ("round", "floor", "ceil"):
        function = functools.partial(rounded, function)
    result = calculate(function, *values)
    return math.nan if result is not None and any(v != v for v in values) else result


def evaluate(node, event):
    def value(child):
        return evaluate(child, event)

    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name | ast.Attribute):
        return event[ast.unparse(node)]
    if isinstance(node, ast.List):
        return [value(element) for element in node.elts]
    if isinstance(node, ast.IfExp):
        return value(node.body if is_true(value(node.test)) else node.orelse)
    if isinstance(node, ast.Slice):
        return [slice, *(value(bound) if bound else ... for bound in (node.lower, node.upper))]
    if isinstance(node, ast.Subscript):
        return subscript(value(node.value), value(node.slice))
    if isinstance(node, ast.Call):
        return call(node.func.id, [value(argument) for argument in node.args])
    if isinstance(node, ast.BinOp):
        return calculate(_OPERATORS[type(node.op)], value(node.left), value(node.right))
    if isinstance(node, ast.UnaryOp):
        if isinstance(node.op, ast.Not):
            return not is_true(value(node.operand))
        return calculate(_OPERATORS[type(node.op)], value(node.operand))
    if isinstance(node, ast.BoolOp):
        results = [value(operand) for operand in node.values]
        deciding = [each for each in results if is_true(each) == isinstance(node.op, ast.Or)]
        return deciding[0] if deciding else results[-1]
    sides = (node.left, *node.comparators)
    operands, quoted = list(map(value, sides)), [isinstance(side, ast.Constant) for side in sides]
    return all(map(compare, node.ops, operands, operands[1:], map(max, quoted, quoted[1:])))
