"""How a value is found in an event, and read as text or as a number, the same way everywhere."""

import math
import re
from datetime import UTC, tzinfo
from functools import lru_cache
from typing import Any

import msgspec

from worker.base.privacy import marked
from worker.base.time_text import read_iso_moment

_MISSING = frozenset({"", "-", "NA", "N/A", "null"})
_NUMBER = re.compile(
    r"[+-]?(?:(?P<whole>[0-9]+)|(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+)(?:e[+-]?[0-9]+)?"
    r"|nan|inf|infinity)",
    re.IGNORECASE | re.ASCII,
)
# Python refuses to convert between int and text past 4,300 digits, and a sum must stay below that.
MAX_DIGITS = 4000
# JSON writers switch to an exponent here.
_EXPONENT_FROM = 1e21
# With these, a decimal stays below the longest integer.
_MOST_DECIMAL_BYTES = 1024
_MOST_SCALE = 1000
# A path past either is one name. Its splits grow with the square of its length.
_LONGEST_PATH = 1000
_MOST_DOTS = 128


class Unusable(ValueError):
    """A value is present, but not of the kind that is needed."""

    def __init__(self, message: str, value: object = None) -> None:
        super().__init__(message)
        self.value = value  # if it is no number, so that a way to make it one can be suggested


@lru_cache(maxsize=512)
def splits(path: str) -> tuple[tuple[str, str], ...]:
    """Each way to cut a path into a name and the rest. The longest name comes first."""
    if len(path) > _LONGEST_PATH or path.count(".") > _MOST_DOTS:
        return ()
    dots = (at for at in reversed(range(len(path))) if path[at] == ".")
    return tuple((path[:at], path[at + 1 :]) for at in dots)


def pick(record: Any, path: str) -> Any:
    """The value at a dotted path, or None. This is the rule that every reader of paths keeps:

    A name may hold dots. At each level, the longest name that leads to a value wins, and null is
    no value. One chain of names leads to each object, so none is searched twice.
    """
    if type(record) is not dict:
        return None
    found = record.get(path)
    if found is None and len(path) <= _LONGEST_PATH:  # a longer one stays out of the cache
        for name, rest in splits(path):
            if name in record and (found := pick(record[name], rest)) is not None:
                break
    return found


def entries_of(members: dict[str, Any]) -> list[Any]:
    return [{"key": key, "value": value} for key, value in members.items()]


def shown(value: object, limit: int = 80) -> str:
    """For a message: anything that may come from a record, which a live worker's log hides."""
    return marked(literal(value, limit), value)


def literal(value: object, limit: int = 80) -> str:
    """For a message: quoted, short, and free of control characters."""
    text = repr(value[: limit + 1] if isinstance(value, str | bytes) else value)
    if not text.isprintable():  # as a user's own __repr__ may be
        text = repr(text)[1:-1]
    return text if len(text) <= limit else text[:limit] + "..."


def as_text(value: object) -> str:
    """The text that identifies a key or a distinct value: 42, 42.0 and "42" are all "42"."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float) and math.isfinite(value):
        if value % 1 == 0 and abs(value) < _EXPONENT_FROM:
            return str(int(value))
        return msgspec.json.encode(value).decode()
    raise Unusable(f"{shown(value)} is not text, a finite number or a boolean")


def as_number(value: object, zone: tzinfo = UTC) -> int | float | None:
    """The number that a value holds, or None where it spells "missing".

    An ISO 8601 date and time holds its epoch milliseconds. `zone` applies if it names none.
    """
    if type(value) is int or type(value) is float or value is None:
        return value
    if isinstance(value, str):
        return _parse(value.strip(), zone)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    raise Unusable(f"{shown(value)} is not a number", value)


def spells_missing(value: object) -> bool:
    return isinstance(value, str) and value.strip() in _MISSING


def scaled_number(unscaled: bytes, scale: int) -> int | float | None:
    """A binary decimal: an exact integer if whole, else the nearest float. None if it is huge."""
    if len(unscaled) > _MOST_DECIMAL_BYTES or abs(scale) > _MOST_SCALE:
        return None
    number: int = int.from_bytes(unscaled, signed=True) * 10 ** max(-scale, 0)
    divisor: int = 10 ** max(scale, 0)
    if number % divisor == 0 or abs(number) >> 1000 > divisor:
        return number // divisor
    return number / divisor


def _parse(text: str, zone: tzinfo) -> int | float | None:
    if text in _MISSING:
        return None
    match = _NUMBER.fullmatch(text) if len(text) <= MAX_DIGITS else None
    if match:
        return int(text) if match["whole"] else float(text)
    if (time := read_iso_moment(text, zone)) is None:
        raise Unusable(f"{shown(text)} is not a number", text)
    return time
