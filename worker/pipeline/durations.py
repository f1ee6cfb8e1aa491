"""Durations such as 500ms, 1h30m and "5 minutes", as whole milliseconds."""

import re
from fractions import Fraction

from worker.base.hints import quoted

DAY = 86_400_000
# A time in the years 1 to 9999, plus or minus a few of these, fits in 64 bits.
MAX_DURATION = 365_250 * DAY


class Months(int):
    """Calendar months. As a number it is their usual length, which serves to compare them."""

    USUAL = 2_629_746_000

    @property
    def count(self) -> int:
        return self // self.USUAL


_SYMBOLS = {"d": DAY, "h": 3_600_000, "m": 60_000, "s": 1_000, "ms": 1}
_UNITS = {
    **_SYMBOLS,
    **dict.fromkeys(("msec", "msecs", "milli", "millis", "millisecond", "milliseconds"), 1),
    **dict.fromkeys(("sec", "secs", "second", "seconds"), _SYMBOLS["s"]),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), _SYMBOLS["m"]),
    **dict.fromkeys(("hr", "hrs", "hour", "hours"), _SYMBOLS["h"]),
    **dict.fromkeys(("day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
}
_CALENDAR = {"mo", "mon", "month", "months", "y", "yr", "yrs", "year", "years"}
_AMOUNT = r"[0-9]+(?:\.[0-9]+)?|\.[0-9]+"
_PART = re.compile(rf"({_AMOUNT})\s*([A-Za-zµμ]+)(?:,?\s*(?=[0-9])|\Z)")
_MAX_LENGTH = 100
_EXAMPLES = "Write it like 500ms, 30s, 1h30m, 7d or 5 minutes."


def parse_span(text: str) -> int:
    """A duration, or Months."""
    part = _PART.fullmatch(text.strip()) if len(text) <= _MAX_LENGTH else None
    if part is None or part[2].lower() not in _CALENDAR:
        return parse_duration(text)
    months = Fraction(part[1]) * (12 if part[2].lower().startswith("y") else 1)
    if months.denominator != 1:
        raise ValueError(f"{quoted(text)} is not a whole number of months. Write it in days.")
    if months * Months.USUAL > MAX_DURATION:
        raise ValueError(f"{quoted(text)} is longer than the limit of 1000 years.")
    return Months(int(months) * Months.USUAL)


def parse_duration(text: str) -> int:
    """Milliseconds. Raises ValueError, with a message that says how to fix the text."""
    text = text.strip()
    if text == "0":
        return 0
    if len(text) > _MAX_LENGTH or not text:
        raise ValueError(f"{quoted(text)} is not a duration. {_EXAMPLES}")
    if re.fullmatch(_AMOUNT, text):
        raise ValueError(f"{text} has no unit. Write {text}s, {text}ms or {text}m.")
    if text.startswith("-"):
        raise ValueError(f"{quoted(text)} is negative, and a duration can't be.")

    total, position, previous = Fraction(0), 0, MAX_DURATION
    while position < len(text):
        part = _PART.match(text, position)
        if part is None:
            raise ValueError(f"{quoted(text)} is not a duration. {_EXAMPLES}")
        unit = _unit(part[2], text)
        if unit >= previous:
            raise ValueError(f"{quoted(text)} must name each unit once, the largest first.")
        total += Fraction(part[1]) * unit
        position, previous = part.end(), unit

    if total.denominator != 1:
        raise ValueError(f"{quoted(text)} is not a whole number of milliseconds.")
    if total > MAX_DURATION:
        raise ValueError(f"{quoted(text)} is longer than the limit of 1000 years.")
    return int(total)


def _unit(name: str, text: str) -> int:
    if name == "M":
        raise ValueError(
            f"{quoted(text)} could be minutes or months. Write m, mo, or days such as 30d."
        )
    if name.lower() in _CALENDAR:
        raise ValueError(f"{quoted(text)} has no fixed length. Write it in days, such as 30d.")
    if name.lower() not in _UNITS:
        raise ValueError(f"{quoted(text)} has an unknown unit. Use ms, s, m, h, d or w.")
    return _UNITS[name.lower()]


def format_duration(ms: int) -> str:
    """The compact spelling, such as 1h30m."""
    if isinstance(ms, Months):
        return f"{ms.count}mo"
    if ms <= 0:
        return "-" + format_duration(-ms) if ms else "0s"
    text = ""
    for symbol, unit in _SYMBOLS.items():
        count, ms = divmod(ms, unit)
        if count:
            text += f"{count}{symbol}"
    return text
