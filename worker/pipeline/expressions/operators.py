"""What an expression's operators and functions do. None of them raises, whatever the JSON value."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from worker.values import MAX_DIGITS, Unusable, as_number

Binary = Callable[[Any, Any], Any]

# Without a bound, a chain of derived squares would double in size at every step.
INT_LIMIT = 10**MAX_DIGITS
_MAX_ROUNDING = 400
# CSV files, and producers that quote everything, send booleans as text.
_BOOLEANS = {"true": 1, "True": 1, "TRUE": 1, "false": 0, "False": 0, "FALSE": 0}
_FALSE_TEXTS = frozenset({"", "0", "0.0", "false", "False", "FALSE"})


def number(value: Any) -> Any:
    """The int or float that a value holds, or None."""
    if type(value) is int or type(value) is float:
        return value
    if type(value) is list or type(value) is dict:
        return None
    try:
        return as_number(value)
    except Unusable:
        return None


def truth(value: Any) -> bool:
    return value not in _FALSE_TEXTS if type(value) is str else bool(value)


def _beside(text: str, other: Any) -> Any:
    """The number that text stands for beside a number or a boolean, or None."""
    if type(other) is bool and text in _BOOLEANS:
        return _BOOLEANS[text]
    return number(text)


def equal(a: Any, b: Any) -> bool:
    if type(a) is str:
        if isinstance(b, int | float):
            a = _beside(a, b)
    elif type(b) is str and isinstance(a, int | float):
        b = _beside(b, a)
    return bool(a == b)


def _ordering(compare: Binary) -> Binary:
    def ordered(a: Any, b: Any) -> Any:
        if type(a) is str and type(b) is str:
            return compare(a, b)
        a, b = number(a), number(b)
        return a is not None and b is not None and compare(a, b)

    return ordered


def contained(item: Any, container: Any) -> bool:
    """Whether item is an element of a list, a part of a text, or a key of an object."""
    if type(container) is not list:
        return type(item) is str and isinstance(container, str | dict) and item in container
    if type(item) is not str:
        return any(equal(item, element) for element in container)
    # Read the text once, not once for each element: both may be megabytes long.
    numeric, boolean = number(item), _beside(item, True)
    for element in container:
        if type(element) is str:
            if element == item:
                return True
        elif element is not None and element == (boolean if type(element) is bool else numeric):
            return True
    return False


def _arithmetic(apply: Binary) -> Binary:
    def calculate(a: Any, b: Any) -> Any:
        if type(a) is not int and type(a) is not float and (a := number(a)) is None:
            return None
        if type(b) is not int and type(b) is not float and (b := number(b)) is None:
            return None
        try:
            result = apply(a, b)
        except ArithmeticError:
            return None
        return None if type(result) is int and abs(result) >= INT_LIMIT else result

    return calculate


def _numeric(function: Callable[..., Any]) -> Callable[..., Any]:
    def calculate(*values: Any) -> Any:
        numbers = [number(value) for value in values]
        if None in numbers:
            return None
        try:
            return function(*numbers)
        except (ArithmeticError, ValueError):
            return None

    return calculate


def _textual(function: Callable[..., Any], otherwise: bool | None) -> Callable[..., Any]:
    def calculate(*values: Any) -> Any:
        return function(*values) if all(type(value) is str for value in values) else otherwise

    return calculate


def _round(value: float, digits: float | None = None) -> float | None:
    if digits is None:
        return round(value)
    # Python computes 10 ** -digits.
    return round(value, digits) if type(digits) is int and abs(digits) <= _MAX_ROUNDING else None


def _extreme(choose: Callable[..., Any]) -> Callable[..., Any]:
    # Python's min and max keep or drop a NaN according to its position.
    return _numeric(lambda *xs: math.nan if any(x != x for x in xs) else choose(xs))


def _coalesce(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def _length(value: Any) -> int | None:
    return len(value) if isinstance(value, str | list | dict) else None


ARITHMETIC: dict[str, Binary] = {
    "+": _arithmetic(operator.add),
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": _arithmetic(operator.truediv),
    "//": _arithmetic(operator.floordiv),
    "%": _arithmetic(operator.mod),
}
# Right as they are for two numbers, or for two texts.
PLAIN_COMPARISONS: dict[str, Binary] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
COMPARISONS: dict[str, Binary] = {
    "==": equal,
    "!=": lambda a, b: not equal(a, b),
    **{symbol: _ordering(PLAIN_COMPARISONS[symbol]) for symbol in ("<", "<=", ">", ">=")},
    "in": contained,
}
SIGNS = {"negative": _numeric(operator.neg), "positive": number}


@dataclass(frozen=True)
class Function:
    call: Callable[..., Any]
    usage: str
    summary: str
    fewest: int = 1
    most: float = 1


FUNCTIONS = {
    "abs": Function(_numeric(abs), "abs(x)", "Absolute value."),
    "round": Function(
        _numeric(_round), "round(x, digits)", "Rounds half to even. `digits` is optional.", 1, 2
    ),
    "floor": Function(_numeric(math.floor), "floor(x)", "Rounds down to an integer."),
    "ceil": Function(_numeric(math.ceil), "ceil(x)", "Rounds up to an integer."),
    "sqrt": Function(_numeric(math.sqrt), "sqrt(x)", "Square root."),
    "log": Function(_numeric(math.log), "log(x)", "Natural logarithm."),
    "min": Function(_extreme(min), "min(x, y, ...)", "The least number.", 2, math.inf),
    "max": Function(_extreme(max), "max(x, y, ...)", "The greatest number.", 2, math.inf),
    "coalesce": Function(
        _coalesce, "coalesce(x, y, ...)", "The first value that is not null.", 2, math.inf
    ),
    "len": Function(_length, "len(x)", "Length of a text, list or object."),
    "lower": Function(_textual(str.lower, None), "lower(text)", "The text in lower case."),
    "startswith": Function(
        _textual(str.startswith, False), "startswith(text, prefix)", "False for a null.", 2, 2
    ),
    "endswith": Function(
        _textual(str.endswith, False), "endswith(text, suffix)", "False for a null.", 2, 2
    ),
}
