"""The functions of an expression. Each takes the scope, and then JSON values of any kinds."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from worker.base.errors import Rejected
from worker.base.time_bounds import YEARS_2000_TO_2100
from worker.base.time_text import EPOCH
from worker.base.values import Unusable, entries_of, pick, spells_missing
from worker.base.zones import known_zones, zone_named
from worker.expressions import patterns, rounding
from worker.expressions.operands import Operand
from worker.expressions.operators import index_of, text_of
from worker.expressions.scope import Scope

Callee = Callable[..., Any]

# What a piece of a split and a character of JSON take in memory, as so many characters would.
PIECE_COST = 32
_JSON_COST = 4


def _numeric(function: Callee) -> Callee:
    """It takes numbers or nulls."""

    def calculate(scope: Scope, *numbers: Any) -> Any:
        if None in numbers:
            return None
        try:
            return function(*numbers)
        except (ArithmeticError, ValueError):
            return None

    return calculate


def _textual(function: Callee, otherwise: bool | None = None) -> Callee:
    def calculate(scope: Scope, *values: Any) -> Any:
        texts = [text_of(value) for value in values]
        return otherwise if None in texts else function(*texts)

    return calculate


def _whole(scope: Scope, value: Any) -> int | None:
    number = scope.number(value)
    return int(number) if number is not None and number % 1 == 0 else None


def _length(scope: Scope, value: Any) -> int | None:
    sized = value if isinstance(value, list | dict) else text_of(value)
    return None if sized is None else len(sized)


def _entries(scope: Scope, value: Any) -> list[Any] | None:
    if type(value) is not dict:
        return None
    scope.spend(PIECE_COST * len(value))
    return entries_of(value)


def _power(base: Any, exponent: Any) -> Any:
    """An integer's is exact, as far as a float could hold it."""
    real = math.pow(base, exponent)
    return base**exponent if type(base) is type(exponent) is int and exponent >= 0 else real


def _concat(scope: Scope, *values: Any) -> str | None:
    texts = [text for text in map(text_of, values) if text is not None]
    if len(texts) < len(values):
        return None
    length = sum(map(len, texts))
    scope.check_length(length)
    scope.spend(length)
    return "".join(texts)


def _split(scope: Scope, value: Any, mark: Any) -> list[str] | None:
    text, separator = text_of(value), text_of(mark)
    if text is None or not separator:
        return None
    scope.spend(len(text) + PIECE_COST * text.count(separator))
    return text.split(separator)


def _parse_json(scope: Scope, value: Any) -> Any:
    text = text_of(value)
    if text is None:
        return None
    scope.spend(_JSON_COST * len(text))
    try:
        return scope.parse_json(text.encode())
    except Rejected as problem:
        if problem.reason == "too_large":
            raise Rejected("too_large", f"in parse_json, {problem.detail}") from None
        return None


def _find(scope: Scope, elements: Any, name: Any, value: Any) -> Any:
    path = text_of(name)
    if type(elements) is not list or path is None or value is None:
        return None
    at = index_of(scope, value, [pick(element, path) for element in elements])
    return None if at is None else elements[at]


def millis(scope: Scope, value: Any, operand: Operand | None = None) -> int | None:
    """An operand that holds no time, or probably holds another kind of one, is reported."""
    try:
        time = None if value is None else int(scope.time(value))
    except Rejected as problem:
        if operand is not None and not spells_missing(value):
            scope.note_unusable(operand, Unusable(problem.detail))
        return None
    if time is None or time in YEARS_2000_TO_2100 or operand is None:
        return time
    warning, is_sure = scope.mistaken_time(value, operand.text) or ("", False)
    if is_sure:
        scope.note_unusable(operand, Unusable(warning))
        return None
    if warning:
        scope.note_doubt(operand, f"in {operand.text}, {warning}.")
    return time


def _on_the_clock(read: Callable[[datetime], int]) -> Callee:
    """It takes milliseconds."""

    def calculate(scope: Scope, time: Any, *zones: Any) -> int | None:
        if time is None or any(text_of(name) not in known_zones() for name in zones):
            return None
        zone = zone_named(zones[0]) if zones else scope.zone
        try:
            return read((EPOCH + timedelta(milliseconds=time)).astimezone(zone))
        except (OverflowError, ValueError):
            return None

    return calculate


def _element(scope: Scope, value: Any, which: Any) -> Any:
    if type(value) is dict:
        return value.get(text_of(which))
    at = _whole(scope, which)
    if type(value) not in (list, str) or at is None:
        return None
    return value[at] if -len(value) <= at < len(value) else None


def piece(scope: Scope, value: Any, mark: Any, which: int) -> Any:
    """`split(value, mark)[which]`."""
    return _element(scope, _split(scope, value, mark), which)


def _slice(scope: Scope, value: Any, *bounds: Any) -> Any:
    whole = value if type(value) is list else text_of(value)
    places = [_whole(scope, bound) for bound in bounds]
    if whole is None or None in places:
        return None
    return whole[places[0] : places[1] if len(places) > 1 else None]


@dataclass(frozen=True)
class Function:
    call: Callee | None  # None if it has a term of its own
    usage: str
    summary: str
    fewest: int = 1
    most: float = 1
    textual: bool = False  # it reads a number as text
    numeric: bool = False  # it reads all its arguments as numbers


def _of_numbers(
    call: Callee | None, usage: str, summary: str, fewest: int = 1, most: float = 1
) -> Function:
    return Function(call and _numeric(call), usage, summary, fewest, most, numeric=True)


def _of_text(call: Callee, usage: str, summary: str, count: int = 1) -> Function:
    return Function(call, usage, summary, count, count, textual=True)


# Those that are written as operators.
OPERATIONS: dict[str, Callee | None] = {
    "negative": _numeric(operator.neg),
    "positive": None,
    "element": _element,
    "slice": _slice,
}
FUNCTIONS = {
    "abs": _of_numbers(abs, "abs(x)", "Absolute value."),
    "round": _of_numbers(
        rounding.nearest, "round(x, digits)", "Rounds half to even. `digits` is optional.", 1, 2
    ),
    "floor": _of_numbers(rounding.floor, "floor(x)", "Rounds down to an integer."),
    "ceil": _of_numbers(rounding.ceil, "ceil(x)", "Rounds up to an integer."),
    "sqrt": _of_numbers(math.sqrt, "sqrt(x)", "Square root."),
    "log": _of_numbers(math.log, "log(x)", "Natural logarithm."),
    "exp": _of_numbers(math.exp, "exp(x)", "e to the power of x."),
    "pow": _of_numbers(_power, "pow(x, y)", "x to the power of y; null if that is not real.", 2, 2),
    "min": _of_numbers(None, "min(x, y, ...)", "The least number.", 2, math.inf),
    "max": _of_numbers(None, "max(x, y, ...)", "The greatest number.", 2, math.inf),
    "number": Function(None, "number(x)", "The number that a value holds.", numeric=True),
    "decimal": Function(
        None,
        'decimal(x, scale, "base64")',
        "A [Kafka Connect decimal](shaping.md#decimals) in any spelling, or only in `base64`.",
        2,
        3,
    ),
    "coalesce": Function(
        None, "coalesce(x, y, ...)", "The first value that is not null.", 2, math.inf
    ),
    "len": _of_text(_length, "len(x)", "Length of a text, list or object."),
    "text": _of_text(_textual(str), "text(x)", "A number or boolean, spelled as in a key."),
    "concat": Function(
        _concat, "concat(x, ...)", "The texts joined; null if any is null.", 1, math.inf, True
    ),
    "lower": _of_text(_textual(str.lower), "lower(text)", "The text in lower case."),
    "upper": _of_text(_textual(str.upper), "upper(text)", "The text in upper case."),
    "strip": _of_text(_textual(str.strip), "strip(text)", "The text without space at its ends."),
    "split": _of_text(_split, "split(text, separator)", "A list of the parts.", 2),
    "startswith": _of_text(
        _textual(str.startswith, False), "startswith(text, prefix)", "False for a null.", 2
    ),
    "endswith": _of_text(
        _textual(str.endswith, False), "endswith(text, suffix)", "False for a null.", 2
    ),
    "matches": _of_text(
        patterns.matches, "matches(text, pattern)", "Whether it occurs. False for a null.", 2
    ),
    "extract": _of_text(
        patterns.extract,
        "extract(text, pattern)",
        "The first match's first group, or all of it if the pattern has none.",
        2,
    ),
    "replace": _of_text(
        patterns.replace, "replace(text, pattern, with)", "The text, with every match replaced.", 3
    ),
    "parse_json": _of_text(_parse_json, "parse_json(text)", "Its value; null if it is not JSON."),
    "entries": Function(_entries, "entries(object)", "A list of its members, as `{key, value}`."),
    "find": Function(
        _find, "find(list, name, value)", "The first object whose `name` equals `value`.", 3, 3
    ),
    "lookup": Function(
        None,
        "lookup(table, x)",
        "The table's entry for the key `x`. A topic table's is as of the record's timestamp.",
        2,
        2,
        True,
    ),
    "millis": Function(
        None, "millis(x)", "A time, read as `time.field` is, in epoch milliseconds."
    ),
    "hour": Function(
        _on_the_clock(operator.attrgetter("hour")),
        "hour(x, zone)",
        "A time's hour, 0 to 23. `zone` defaults to `time.zone`.",
        1,
        2,
    ),
    "weekday": Function(
        _on_the_clock(datetime.isoweekday),
        "weekday(x, zone)",
        "1 for Monday to 7 for Sunday. `zone` defaults to `time.zone`.",
        1,
        2,
    ),
}
PATTERN_FUNCTIONS = ("matches", "extract", "replace")
CLOCK_FUNCTIONS = ("hour", "weekday")
ROUNDING_FUNCTIONS = ("round", "floor", "ceil")
