"""Reads an event's time, as whole milliseconds since the epoch, rounded down."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, tzinfo
from decimal import Decimal

from worker.base.errors import Rejected
from worker.base.privacy import marked
from worker.base.repeated_hour import nearer_reading
from worker.base.time_bounds import NEVER, YEARS_2000_TO_2100
from worker.base.time_text import LONGEST_TIME, abbreviated_zone, milliseconds_of, read_time_text
from worker.base.values import literal, shown
from worker.base.zones import zone_named
from worker.pipeline.model import Time
from worker.words.times import TimeScanner

EARLIEST = -62_135_596_800_000  # 0001-01-01
LATEST = 253_402_300_799_999  # 9999-12-31

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)
_YEAR_LAST = re.compile(
    r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?:(,? |T)\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[AP]M)?)?",
    re.ASCII | re.IGNORECASE,
)
_DIGITS_ONLY_FORMAT = re.compile(r"(?:%[YymdjHMSf])+")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\dT", re.ASCII)
_ZONE_NAME = re.compile(r"(?<![A-Za-z])[A-Za-z]{1,5}(?![A-Za-z])")
_LONG_FRACTION = re.compile(r"\d{7,}", re.ASCII)


class TimeReader:
    def __init__(self, time: Time, name: str = "") -> None:
        """`name` is what its messages call the value, if that is not the event's time."""
        self._name = name or (literal(time.field) if time.field else "the record's timestamp")
        self._unit = None if time.unit == "auto" else time.unit
        self._zone = zone_named(time.zone)
        self._format = time.format
        # For words. What it gives up on is read here.
        self.scanner = TimeScanner(time.unit, time.format is not None, self._zone)
        # 20260304 under "%Y%m%d" is a date, whether or not it came in quotes.
        self.formats_integers = bool(_DIGITS_ONLY_FORMAT.fullmatch(time.format or ""))
        # Neighbouring events often share their time, and text is slow to read.
        self._last_text: str | None = None
        self._last_time = 0

    def read(self, value: object, previous: int = NEVER) -> int:
        """Raises Rejected unless `value` is a time in the years 1 to 9999.

        `previous` is the last event's time, which settles a local time that occurs twice.
        """
        if type(value) is str:
            if value != self._last_text:
                self._last_time = self._from_text(value, self._zone)
                self._last_text = value
            time = self._last_time
            if time < previous:
                time = nearer_reading(self._from_text, value, self._zone, time, previous)
        elif type(value) is int:
            if self.formats_integers:
                return self.read(str(value), previous)
            time = _from_integer(value, self._unit)
        elif type(value) is float and math.isfinite(value):
            time = _from_float(value, self._unit)
        elif type(value) is dict and (seconds := _seconds_and_nanos(value)) is not None:
            time = _from_decimal(seconds, "s")
        elif value is None:
            raise Rejected("bad_time", f"{self._name} is missing")
        else:
            raise self._bad(value, "is not a time")
        if not EARLIEST <= time <= LATEST:
            raise self._bad(value, f"is outside the years 1 to 9999{likely_unit(value)}")
        return time

    def _from_text(self, value: str, zone: tzinfo) -> int:
        text = value.strip()
        if len(text) > LONGEST_TIME:
            raise self._bad(value, "is too long for a time")
        if self._format is not None:
            if (time := self._from_format(text, self._format, zone)) is not None:
                return time
            # A typed time, from Parquet, Avro or Python, comes as ISO 8601.
            if not (_ISO_TIME if reads_iso_backwards(self._format) else _ISO_DATE).match(text):
                raise self._bad(text, f"does not match time.format {literal(self._format)}")
        if text.isascii() and text.isdigit():
            return _from_integer(int(text), self._unit)
        if _NUMBER.fullmatch(text):
            return _from_decimal(Decimal(text), self._unit)
        try:
            time = read_time_text(text, zone)
        except ValueError as error:
            raise self._invalid(value, error) from None
        if time is None:
            raise self._bad(value, _advice(text))
        return time

    def _from_format(self, text: str, pattern: str, zone: tzinfo) -> int | None:
        for spelling, name in _without_zone_name(text) if "%Z" in pattern else [(text, "")]:
            if moment := _strptime(spelling, pattern):
                try:
                    named = name and moment.tzinfo is None
                    own = abbreviated_zone(name, zone, moment) if named else zone
                except ValueError as error:
                    raise self._invalid(text, error) from None
                return milliseconds_of(moment, own)
        return None

    def _invalid(self, text: str, error: ValueError) -> Rejected:
        return self._bad(text, f"is not a valid time: {marked(str(error), error)}")

    def _bad(self, value: object, problem: str) -> Rejected:
        return Rejected("bad_time", f"{self._name} is {shown(value)}, which {problem}")


def reads_iso_backwards(pattern: str | None) -> bool:
    return pattern is not None and pattern.startswith("%Y-%d")


def likely_unit(value: object) -> str:
    """Advice, to end a sentence, if the number is a recent time in some unit."""
    number = number_in(value)
    if number is None or _from_decimal(number, None) not in YEARS_2000_TO_2100:
        return ""
    unit = unit_of(number)
    return f". It looks like {unit}: set time.unit: {unit}, or auto"


def _without_zone_name(text: str) -> Iterator[tuple[str, str]]:
    """The text with UTC for each of its short words in turn, and that word.

    strptime itself knows only this machine's zone names, and then drops the zone.
    """
    for word in _ZONE_NAME.finditer(text):
        yield f"{text[: word.start()]}UTC{text[word.end() :]}", word[0]


def _strptime(text: str, pattern: str) -> datetime | None:
    with suppress(ValueError, re.error):
        return datetime.strptime(text, pattern)
    # Its %f stops at six digits.
    for digits in _LONG_FRACTION.finditer(text) if "%f" in pattern else ():
        for end in range(digits.end() - 3, digits.end()):
            with suppress(ValueError, re.error):
                moment = datetime.strptime(text[:end] + text[digits.end() :], pattern)
                if text[:end].endswith(f"{moment.microsecond:06}"):
                    return moment
    return None


def _seconds_and_nanos(value: dict[str, object]) -> Decimal | None:
    """Protobuf's Timestamp, as JSON writers spell it. They may leave out a zero."""
    seconds, nanos = number_in(value.get("seconds")), number_in(value.get("nanos") or 0)
    return None if seconds is None or nanos is None else seconds + nanos / 10**9


def unit_of(number: float | Decimal) -> str:
    if -(10**11) < number < 10**11:
        return "s"
    if -(10**14) < number < 10**14:
        return "ms"
    return "us" if -(10**17) < number < 10**17 else "ns"


def _from_integer(number: int, unit: str | None) -> int:
    return number * _NANOSECONDS[unit or unit_of(number)] // 10**6


def _from_decimal(number: Decimal, unit: str | None) -> int:
    above, below = number.as_integer_ratio()
    return above * _NANOSECONDS[unit or unit_of(number)] // (below * 10**6)


def _from_float(number: float, unit: str | None) -> int:
    """Goes by the digits that were written: the float nearest to 1.001 lies just below it."""
    unit = unit or unit_of(number)
    if unit == "s" and abs(number) < 1e12:
        nearest = round(number * 1000)
        return nearest if nearest / 1000 <= number else nearest - 1
    if unit == "ms":
        return math.floor(number)
    return _from_decimal(Decimal(repr(number)), unit)


def number_in(value: object) -> Decimal | None:
    text = str(value).strip() if type(value) in (int, float, str) else ""
    return Decimal(text) if len(text) <= LONGEST_TIME and _NUMBER.fullmatch(text) else None


def _advice(text: str) -> str:
    match = _YEAR_LAST.fullmatch(text)
    if match is None:
        return "is no number, ISO 8601 or date with its month's name. For others, set time.format"
    first, dash, second, year, gap, seconds, fraction, half = match.groups()
    rest = "%Y" if len(year) == 4 else "%y"
    if gap:
        rest += f"{gap}{'%I' if half else '%H'}:%M{':%S' if seconds else ''}"
        rest += f"{'.%f' if fraction else ''}{half[:-2] + '%p' if half else ''}"
    day_first, month_first = f'"%d{dash}%m{dash}{rest}"', f'"%m{dash}%d{dash}{rest}"'
    if int(first) > 12 or int(second) > 12:
        return f"needs time.format: {day_first if int(first) > 12 else month_first}"
    return f"may have the day or the month first. Set time.format: {day_first} or {month_first}"
