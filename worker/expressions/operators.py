"""What comparisons mean between JSON values of any kinds. None of them raises."""

import operator
from collections.abc import Callable
from typing import Any

from worker.base.values import MAX_DIGITS, Unusable, as_text
from worker.expressions.scope import Scope

Binary = Callable[[Any, Any], Any]

# Without a bound, a chain of derived squares would double in size at every step.
INT_LIMIT = 10**MAX_DIGITS
# CSV files, and producers that quote everything, send booleans as text.
FALSE_TEXTS = frozenset({"", "0", "0.0", "false", "False", "FALSE"})
_BOOLEANS = {"true": 1, "True": 1, "TRUE": 1, "false": 0, "False": 0, "FALSE": 0}

ARITHMETIC: dict[str, Binary] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}
ORDERINGS: dict[str, Binary] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
COMPARISONS = ("==", "!=", *ORDERINGS, "in")


def text_of(value: Any) -> str | None:
    """Text, or a number or boolean as a key spells it."""
    if value is None or type(value) is str:
        return value
    try:
        return None if type(value) is list or type(value) is dict else as_text(value)
    except Unusable:
        return None


def equal(scope: Scope, a: Any, b: Any) -> bool:
    if type(a) is str:
        if isinstance(b, int | float):
            a = _beside(scope, a, b)
    elif type(b) is str and isinstance(a, int | float):
        b = _beside(scope, b, a)
    return bool(a == b)


def contained(scope: Scope, item: Any, container: Any) -> bool:
    """Whether item is an element of a list, a part of a text, or a key of an object."""
    if type(container) is not list:
        return type(item) is str and isinstance(container, str | dict) and item in container
    return index_of(scope, item, container) is not None


def index_of(scope: Scope, item: Any, elements: list[Any]) -> int | None:
    """Of the first element that equals the item."""
    if type(item) is not str:
        return next((at for at, each in enumerate(elements) if equal(scope, item, each)), None)
    # The text is read as a number once at most: it may be megabytes long.
    readings: dict[bool, Any] = {}
    for at, element in enumerate(elements):
        if element == item:
            return at
        if isinstance(element, int | float):
            is_boolean = type(element) is bool
            if is_boolean not in readings:
                readings[is_boolean] = _beside(scope, item, element)
            if element == readings[is_boolean]:
                return at
    return None


def _beside(scope: Scope, text: str, other: Any) -> Any:
    """The number that text stands for beside a number or a boolean, or None."""
    if type(other) is bool and text in _BOOLEANS:
        return _BOOLEANS[text]
    return scope.number(text)
