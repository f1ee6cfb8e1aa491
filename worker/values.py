"""How a field's value is read as text or as a number, the same way everywhere."""

import math
import re

import msgspec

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


class Unusable(ValueError):
    """A value is present, but not of the kind that is needed."""


def shown(value: object, limit: int = 80) -> str:
    """A user's value for a message: quoted, short, and free of control characters."""
    text = repr(value[: limit + 1] if isinstance(value, str | bytes) else value)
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


def as_number(value: object) -> int | float | None:
    """The number that a value holds, or None where it spells "missing"."""
    if type(value) is int or type(value) is float or value is None:
        return value
    if isinstance(value, str):
        return _parse(value.strip())
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    raise Unusable(f"{shown(value)} is not a number")


def _parse(text: str) -> int | float | None:
    if text in _MISSING:
        return None
    match = _NUMBER.fullmatch(text) if len(text) <= MAX_DIGITS else None
    if match is None:
        raise Unusable(f"{shown(text)} is not a number")
    return int(text) if match["whole"] else float(text)
