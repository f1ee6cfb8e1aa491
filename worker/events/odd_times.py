"""What a number probably is, when reading it as a time gives an unlikely year."""

import re
from datetime import timedelta

from worker.events.timestamps import YEARS_2000_TO_2100, TimeReader, likely_unit, number_in, unit_of
from worker.pipeline.hints import computed_as, spelled
from worker.pipeline.model import Time
from worker.time_text import EPOCH
from worker.values import shown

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
    found = f"{shown(time.field)} is {shown(value)}, which lands in {year}"
    if time.unit != "auto":
        advice = likely_unit(value) if year == 1970 else ""
        return f"{found} with time.unit: {time.unit}{advice}." if advice else None
    if packed := _PACKED.fullmatch(f"{number.normalize():f}"):
        parts = [name for name, digits in packed.groupdict().items() if digits]
        name = "YYYYMMDDhhmmssfff"[: len(packed[0])]
        pattern = "%".join(["%Y%m%d", *parts])
        return f'{found}. If it is {name}, set time.format: "{pattern}".'
    if is_recent:
        return None
    for what, at_epoch, ms_each, formula in _COUNTS:
        if int((float(number) - at_epoch) * ms_each) in YEARS_2000_TO_2100:
            fix = computed_as("event_ms", formula.format(spelled(time.field)))
            return f"{found}. If it is {what}, {fix} and set time.field: event_ms."
    fix = f"It is read as {unit_of(number)}. Set time.unit: {unit_of(number)} if that is right"
    return f"{found}. {fix}, and another unit if not."
