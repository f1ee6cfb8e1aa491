"""Fields, keys, numbers, times and durations, as the manual describes them."""

import datetime
import decimal
import functools
import json
import math
import re
import zoneinfo
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import tzdata

UNITS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
UNITS["mo"] = 30 * UNITS["d"]  # only to count one span of months in another
MISSING_NUMBERS = ("", "-", "NA", "N/A", "null")
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


@dataclass(frozen=True)
class Near:
    """A result that may be off by `error`."""

    value: float
    error: float


class Unusable(Exception):
    """A value of the wrong kind."""


def duration(text):
    parts = re.findall(r"(\d+) ?(ms|mo|s|m|h|d|w)", text)
    assert parts, f"not a duration: {text!r}"
    return sum(int(count) * UNITS[unit] for count, unit in parts)


@functools.cache
def packaged_zone(name):
    with Path(tzdata.__path__[0], "zoneinfo", name).open("rb") as file:
        return zoneinfo.ZoneInfo.from_file(file)


def chains(value, names=()):
    """Every value inside nested objects, with the names that lead to it."""
    for name, inner in value.items() if isinstance(value, dict) else ():
        yield (*names, name), inner
        yield from chains(inner, (*names, name))


def lookup(event, path):
    """Of the values whose names spell the path, the one whose earlier names are the longest."""
    if "." not in path:
        return event.get(path)
    found = {names: x for names, x in chains(event) if ".".join(names) == path and x is not None}
    return found[max(found, key=lambda names: list(map(len, names)))] if found else None


def text(value):
    """The spelling by which keys and distinct values are compared."""
    if isinstance(value, list | dict):
        raise Unusable
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value)


def number(value):
    """An int or a float, or None for a missing one."""
    if value is None or value in MISSING_NUMBERS:
        return None
    if isinstance(value, int | float):
        return +value
    if isinstance(value, str):
        for kind in (int, float):
            try:
                return kind(value)
            except ValueError:
                continue
    raise Unusable


def rounded(how, number, *places):
    """Exactly, from a float's first 15 digits."""
    if not isinstance(number, float) or not abs(number) < 10**15:
        return how(number, *places)
    result = how(Fraction(decimal.Context(prec=15).create_decimal_from_float(number)), *places)
    return float(result) if places else result


def finite(value):
    return not isinstance(value, float) or math.isfinite(value)


def milliseconds(value, unit):
    try:
        amount = number(value)
    except Unusable:
        try:
            moment = datetime.datetime.fromisoformat(value)
        except (TypeError, ValueError):
            raise Unusable from None
        moment = moment.replace(tzinfo=moment.tzinfo or datetime.UTC)
        return (moment - EPOCH) // datetime.timedelta(milliseconds=1)
    if amount is None or isinstance(value, bool) or not finite(amount):
        raise Unusable
    if unit == "auto":
        unit = "s" if amount < 1e11 else "ms" if amount < 1e14 else "us" if amount < 1e17 else "ns"
    if unit == "ms":
        return math.floor(amount)
    return Fraction(str(amount)) * 1000 // {"s": 1, "us": 10**6, "ns": 10**9}[unit]


def plain(value):
    """The value as strict JSON."""
    if isinstance(value, Near):
        return plain(value.value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    return value if finite(value) else None


def same(left, right):
    """Equality of JSON values: 1 is 1.0, but not true."""
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return left == right and isinstance(left, bool) == isinstance(right, bool)
