"""What a number probably is, when reading it as a time gives an unlikely year."""

import re
from datetime import timedelta
from decimal import Decimal

from worker.base.hints import computed_as, spelled
from worker.base.time_bounds import YEARS_2000_TO_2100
from worker.base.time_text import EPOCH
from worker.base.values import literal, shown
from worker.events.time_reader import TimeReader, likely_unit, number_in, unit_of
from worker.pipeline.model import Time

_DAY = 86_400_000
_PACKED = re.compile(
    r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
    r"(?:(?P<H>[01]\d|2[0-3])(?:(?P<M>[0-5]\d)(?:(?P<S>[0-5]\d)(?P<f>\d{3})?)?)?)?"
)
# What it counts, its value at the epoch, how many milliseconds each is, and the way to convert it.
# Where two would fit, the first is the likelier.
_COUNTS = (
    ("a spreadsheet's serial date", 25569, _DAY, "round(({} - 25569) * 86400000)"),
    ("days since 1970", 0, _DAY, "{} * 86400000"),
    (".NET ticks", 621355968000000000, 1e-4, "({} - 621355968000000000) // 10000"),
    ("a Windows file time", 116444736000000000, 1e-4, "({} - 116444736000000000) // 10000"),
)


def odd_time_warning(time: Time, value: object) -> str | None:
    """For a value that lands outside the years 2000 to 2100, or ahead of the clock."""
    number, reader = number_in(value), TimeReader(time)
    if number is None or reader.formats_integers or time.field is None:
        return None
    lands = reader.read(value)
    is_recent = lands in YEARS_2000_TO_2100
    year = (EPOCH + timedelta(milliseconds=lands)).year
    found = f"{literal(time.field)} is {shown(value)}, which lands in {year}"
    if time.unit != "auto":
        advice = likely_unit(value) if year == 1970 else ""
        return f"{found} with time.unit: {time.unit}{advice}." if advice else None
    if packed := _as_packed(number):
        return f'{found}. If it is {packed[0]}, set time.format: "{packed[1]}".'
    if is_recent:
        return None
    if count := _as_count(number, spelled(time.field)):
        fix = computed_as("event_ms", count[1])
        return f"{found}. If it is {count[0]}, {fix} and set time.field: event_ms."
    fix = f"It is read as {unit_of(number)}. Set time.unit: {unit_of(number)} if that is right"
    return f"{found}. {fix}, and another unit if not."


def mistaken_time(time: Time, value: object, name: str) -> tuple[str, bool] | None:
    """The same for a time that an expression reads, which may well be old, as a birth date is.

    Gives what the value probably is, and whether to leave it out: not if its unit was stated.
    """
    number = number_in(value)
    if number is None:
        return None
    if count := _as_count(number, name):
        advice = f"If it is {count[0]}, write {count[1]} for its milliseconds"
    elif packed := _as_packed(number):
        text = f'concat({name}[:4], "-", {name}[4:6], "-", {name}[6:8])'
        advice = f"If it is {packed[0]}, write {text} for its date"
    elif time.unit != "auto" and likely_unit(value):
        advice = f"It looks like {unit_of(number)}, and time.unit is {time.unit}"
    else:
        return None
    reader = TimeReader(time)
    if reader.formats_integers:
        return None
    year = (EPOCH + timedelta(milliseconds=reader.read(value))).year
    return f"{shown(value)} lands in {year}. {advice}", time.unit == "auto"


def _as_packed(number: Decimal) -> tuple[str, str] | None:
    """If its digits spell a date: their layout, and the format that reads it."""
    if packed := _PACKED.fullmatch(f"{number.normalize():f}"):
        parts = [name for name, digits in packed.groupdict().items() if digits]
        return "YYYYMMDDhhmmssfff"[: len(packed[0])], "%".join(["%Y%m%d", *parts])
    return None


def _as_count(number: Decimal, name: str) -> tuple[str, str] | None:
    """If it is a recent time in another count: which, and the expression for its milliseconds."""
    for what, at_epoch, ms_each, formula in _COUNTS:
        if int((float(number) - at_epoch) * ms_each) in YEARS_2000_TO_2100:
            return what, formula.format(name)
    return None
