"""Reads an event's time, as whole milliseconds since the epoch, rounded down."""

import math
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo

from worker.errors import Rejected
from worker.pipeline.model import Time
from worker.values import shown

EARLIEST = -62_135_596_800_000  # 0001-01-01
LATEST = 253_402_300_799_999  # 9999-12-31

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_NO_ZONE = datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_YEAR_1971 = 31_536_000_000
_YEARS_2000_TO_2100 = range(946_684_800_000, 4_102_444_800_000)
_LONGEST_TEXT = 256

_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)
# The spellings that datetime.fromisoformat is trusted with: it misreads some others, like 12:30.5.
_PLAIN_ISO = re.compile(
    r"\d{4}-\d\d-\d\d[T ][0-2]\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d(?::?[0-5]\d)?)?", re.ASCII
)
_ISO = re.compile(
    r"""(?: (?P<year>\d{4}) (?P<dash>[-/.]) (?P<month>\d\d?) (?P=dash) (?P<day>\d\d?)
          | (?P<packed>\d{8}) (?=T) )
        (?: (?:T|\ +)
            (?: (?P<hour>\d\d?) : (?P<minute>\d\d) | (?P<hhmm>\d{4}) )
            (?: :? (?P<second>\d\d) (?:[.,](?P<fraction>\d+))? )?
            (?: \ ? (?P<half>[AP]M) )?
            (?: \ ? (?P<utc>Z|UTC|GMT) )?
            (?: \ ? (?P<sign>[-+\u2212]) (?P<hours>\d\d) (?: :? (?P<minutes>[0-5]\d) )?
                (?: \ [A-Z]{3,5} )? )?  # Go adds the zone's abbreviation
            (?: \[ (?P<region>[\w/+-]+) \] )?  # and Java its name
        )?""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_YEAR_LAST = re.compile(
    r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?:(,? |T)\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[AP]M)?)?",
    re.ASCII | re.IGNORECASE,
)
_DIGITS_ONLY_FORMAT = re.compile(r"(?:%[YymdjHMSf])+")
_PACKED_DATE = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")


class TimeReader:
    def __init__(self, time: Time) -> None:
        self._name = shown(time.field) if time.field else "the record's timestamp"
        self._unit = None if time.unit == "auto" else time.unit
        self._zone: tzinfo = UTC if time.zone == "UTC" else ZoneInfo(time.zone)
        self._format = time.format
        # 20260304 under "%Y%m%d" is a date, whether or not it came in quotes.
        self._formats_integers = bool(_DIGITS_ONLY_FORMAT.fullmatch(time.format or ""))
        # Neighbouring events often share their time, and text is slow to read.
        self._last_text: str | None = None
        self._last_time = 0

    def read(self, value: object) -> int:
        """Raises Rejected unless `value` is a time in the years 1 to 9999."""
        if type(value) is str:
            if value != self._last_text:
                self._last_time = self._from_text(value)
                self._last_text = value
            time = self._last_time
        elif type(value) is int:
            if self._formats_integers:
                return self.read(str(value))
            time = _from_integer(value, self._unit)
        elif type(value) is float and math.isfinite(value):
            time = _from_float(value, self._unit)
        elif value is None:
            raise Rejected("bad_time", f"{self._name} is missing")
        else:
            raise self._bad(value, "is not a time")
        if not EARLIEST <= time <= LATEST:
            raise self._bad(value, f"is outside the years 1 to 9999{self._likely_unit(value)}")
        return time

    def unit_hint(self, value: object) -> str | None:
        """A warning, if `value` lands in 1970 only because of how it is read."""
        number = _number_in(value)
        if number is None or self._formats_integers:
            return None
        if not 0 <= _from_decimal(number, self._unit) < _YEAR_1971:
            return None
        lands = f"{self._name} is {shown(value)}, which lands in 1970"
        if advice := self._likely_unit(value):
            return f"{lands} with time.unit: {self._unit}{advice}."
        if self._unit is None and _PACKED_DATE.fullmatch(str(number)):
            return f'{lands}. If it is a date, set time.format: "%Y%m%d".'
        return None

    def _likely_unit(self, value: object) -> str:
        number = _number_in(value)
        if number is None or _from_decimal(number, None) not in _YEARS_2000_TO_2100:
            return ""
        unit = _unit_of(number)
        return f". It looks like {unit}: set time.unit: {unit}, or auto"

    def _from_text(self, value: str) -> int:
        text = value.strip()
        if len(text) > _LONGEST_TEXT:
            raise self._bad(value, "is too long for a time")
        if self._format is not None:
            return self._from_format(text, self._format)
        if _PLAIN_ISO.fullmatch(text):
            try:
                return self._from_datetime(datetime.fromisoformat(text))
            except ValueError:
                pass  # perhaps a leap second, or 24:00
        if text.isascii() and text.isdigit():
            return _from_integer(int(text), self._unit)
        if _NUMBER.fullmatch(text):
            return _from_decimal(Decimal(text), self._unit)
        if match := _ISO.fullmatch(text):
            try:
                return self._from_parts(match)
            except (ValueError, OverflowError) as error:
                raise self._bad(value, f"is not a valid time: {error}") from None
        raise self._bad(value, _advice(text))

    def _from_format(self, text: str, pattern: str) -> int:
        try:
            moment = datetime.strptime(text, pattern)
        except (ValueError, re.error):
            raise self._bad(text, f"does not match time.format {shown(pattern)}") from None
        if "%Z" in pattern and moment.tzinfo is None:
            # strptime takes this machine's zone names too, and then drops the zone.
            if "UTC" not in text.upper() and "GMT" not in text.upper():
                raise self._bad(text, "names a zone, and %Z reads only UTC and GMT")
            moment = moment.replace(tzinfo=UTC)
        return self._from_datetime(moment)

    def _from_parts(self, parts: re.Match[str]) -> int:
        if packed := parts["packed"]:
            date = packed[:4], packed[4:6], packed[6:]
        else:
            date = parts["year"], parts["month"], parts["day"]
        hour, minute = divmod(int(parts["hhmm"] or 0), 100)
        if parts["hour"]:
            hour, minute = int(parts["hour"]), int(parts["minute"])
        second = int(parts["second"] or 0)
        millisecond = int((parts["fraction"] or "")[:3].ljust(3, "0"))
        if parts["half"]:
            if not 1 <= hour <= 12:
                raise ValueError("hour must be in 1..12")
            hour = hour % 12 + (12 if parts["half"].upper() == "PM" else 0)
        if second == 60:  # epoch time has no leap second
            second, millisecond = 59, 999
        day = datetime(int(date[0]), int(date[1]), int(date[2]), tzinfo=_zone_in(parts))
        if (hour, minute, second, millisecond) == (24, 0, 0, 0):
            return self._from_datetime(day + timedelta(days=1))
        moment = day.replace(hour=hour, minute=minute, second=second)
        return self._from_datetime(moment) + millisecond

    def _from_datetime(self, moment: datetime) -> int:
        if moment.tzinfo is not None:
            return (moment - _EPOCH) // _MILLISECOND
        offset = self._zone.utcoffset(moment) or timedelta()
        return (moment - _EPOCH_NO_ZONE - offset) // _MILLISECOND

    def _bad(self, value: object, problem: str) -> Rejected:
        return Rejected("bad_time", f"{self._name} is {shown(value)}, which {problem}")


def _unit_of(number: float | Decimal) -> str:
    if -(10**11) < number < 10**11:
        return "s"
    if -(10**14) < number < 10**14:
        return "ms"
    return "us" if -(10**17) < number < 10**17 else "ns"


def _from_integer(number: int, unit: str | None) -> int:
    return number * _NANOSECONDS[unit or _unit_of(number)] // 10**6


def _from_decimal(number: Decimal, unit: str | None) -> int:
    above, below = number.as_integer_ratio()
    return above * _NANOSECONDS[unit or _unit_of(number)] // (below * 10**6)


def _from_float(number: float, unit: str | None) -> int:
    """Goes by the digits that were written: the float nearest to 1.001 lies just below it."""
    unit = unit or _unit_of(number)
    if unit == "s" and abs(number) < 1e12:
        nearest = round(number * 1000)
        return nearest if nearest / 1000 <= number else nearest - 1
    if unit == "ms":
        return math.floor(number)
    return _from_decimal(Decimal(repr(number)), unit)


def _number_in(value: object) -> Decimal | None:
    text = str(value).strip() if type(value) in (int, float, str) else ""
    return Decimal(text) if len(text) <= _LONGEST_TEXT and _NUMBER.fullmatch(text) else None


def _zone_in(parts: re.Match[str]) -> tzinfo | None:
    if parts["sign"]:
        offset = timedelta(hours=int(parts["hours"]), minutes=int(parts["minutes"] or 0))
        return timezone(offset if parts["sign"] == "+" else -offset)
    if parts["utc"]:
        return UTC
    if parts["region"]:
        raise ValueError("a zone's name needs its offset before it")
    return None


def _advice(text: str) -> str:
    match = _YEAR_LAST.fullmatch(text)
    if match is None:
        return "is neither a number nor ISO 8601. For other spellings, set time.format"
    first, dash, second, year, gap, seconds, fraction, half = match.groups()
    rest = "%Y" if len(year) == 4 else "%y"
    if gap:
        rest += f"{gap}{'%I' if half else '%H'}:%M{':%S' if seconds else ''}"
        rest += f"{'.%f' if fraction else ''}{half[:-2] + '%p' if half else ''}"
    day_first, month_first = f'"%d{dash}%m{dash}{rest}"', f'"%m{dash}%d{dash}{rest}"'
    if int(first) > 12 or int(second) > 12:
        return f"needs time.format: {day_first if int(first) > 12 else month_first}"
    return f"may have the day or the month first. Set time.format: {day_first} or {month_first}"
