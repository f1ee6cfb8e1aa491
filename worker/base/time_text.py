"""The spellings of a time that have just one reading, as milliseconds since the epoch."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LONGEST_TIME = 256

_EPOCH_NO_ZONE = datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)
_UTC_NAMES = ("Z", "UT", "UTC", "GMT")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, len(name))
} | {"sept": 9}

# The spellings that datetime.fromisoformat is trusted with: it misreads some others, like 12:30.5.
_PLAIN_ISO = re.compile(
    r"\d{4}-\d\d-\d\d[T ][0-2]\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d(?::?[0-5]\d)?)?", re.ASCII
)
_CLOCK = r"""
    (?: (?P<hour>\d\d?) : (?P<minute>\d\d) | (?P<hhmm>\d{4}) )
    (?: :? (?P<second>\d\d) (?:[.,](?P<fraction>\d+))? )?
    (?: \ ? (?P<half>[AP]M) )?
    (?: \ ? (?P<abbreviation>[A-Z]{1,5}) )?
    (?: \ ? (?P<sign>[-+\u2212]) (?P<hours>\d\d) (?: :? (?P<minutes>[0-5]\d) )?
        (?: \ [A-Z]{3,5} | \ \( [^()]+ \) )? )?  # Go, mail and JavaScript add the zone's name
    (?: \[ (?P<region>[\w/+-]+) \] )?  # and so does Java
"""
_WEEKDAY = r"(?: (?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) [a-z]{0,6} ,? \ + )?"
_DAY, _YEAR = r"(?P<day>\d\d?) (?:st|nd|rd|th)?", r"(?P<year>\d{4})"
_MONTH = rf"(?P<month>{'|'.join(_MONTH_NUMBERS)}) \.?"
_THEN_CLOCK = rf"(?: (?: [T:] | ,? \ + (?:at\ )? ) {_CLOCK} )?"
_ISO, *_NAMED = (
    re.compile(pattern, re.ASCII | re.IGNORECASE | re.VERBOSE)
    for pattern in (
        rf"""(?: {_YEAR} (?P<dash>[-/.]) (?P<month>\d\d?) (?P=dash) (?P<day>\d\d?)
               | (?P<packed>\d{{8}}) (?=T) )
             (?: (?:T|\ +) {_CLOCK} )?""",
        rf"{_WEEKDAY} {_DAY} [-/\ ]? {_MONTH} ,? [-/\ ]? {_YEAR} {_THEN_CLOCK}",  # nginx, mail
        rf"{_WEEKDAY} {_MONTH} \ + {_DAY} \ + {_CLOCK} \ + {_YEAR}",  # Java's Date
        rf"{_WEEKDAY} {_MONTH} [-/\ ]+ {_DAY} ,? [-/\ ]+ {_YEAR} {_THEN_CLOCK}",
        rf"{_YEAR} [-/\ ] {_MONTH} [-/\ ] {_DAY} {_THEN_CLOCK}",
    )
)


def read_time_text(text: str, zone: tzinfo) -> int | None:
    """None for any other spelling. Raises ValueError if it names a time that does not exist."""
    if (time := _plain_iso(text, zone)) is not None:
        return time
    # A log's brackets are easily cut out along with its time.
    bare = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    bare = bare.replace("\u202f", " ")  # before AM, in newer versions of Java and JavaScript
    for pattern in (_ISO, *_NAMED):
        if match := pattern.fullmatch(bare):
            return _from_parts(match.groupdict(), zone)
    return None


def read_iso_moment(text: str, zone: tzinfo) -> int | None:
    """None unless it is ISO 8601 with both a date and a time."""
    if len(text) > LONGEST_TIME:
        return None
    if (time := _plain_iso(text, zone)) is not None:
        return time
    match = _ISO.fullmatch(text)
    try:
        return (
            _from_parts(match.groupdict(), zone) if match and match.end("day") < len(text) else None
        )
    except ValueError:
        return None


def milliseconds_of(moment: datetime, zone: tzinfo) -> int:
    """`zone` applies if the moment has none."""
    if moment.tzinfo is not None:
        return (moment - EPOCH) // _MILLISECOND
    return (moment - _EPOCH_NO_ZONE - (zone.utcoffset(moment) or timedelta())) // _MILLISECOND


def abbreviated_zone(name: str, zone: tzinfo, local: datetime) -> tzinfo:
    """What a name such as CET means. Many are used in several countries, so `zone` must use it."""
    if name.upper() in _UTC_NAMES:
        return UTC
    seasons = (datetime(local.year, 1, 1), datetime(local.year, 7, 1))
    for moment in (local, local.replace(fold=1), *seasons):
        if (zone.tzname(moment) or "").upper() == name.upper():
            return timezone(zone.utcoffset(moment) or timedelta())
    raise ValueError(
        f"{name} is not UTC, GMT or an abbreviation of time.zone ({zone}). Set time.zone to the"
        " place that it stands for, such as America/New_York for EST"
    )


def _plain_iso(text: str, zone: tzinfo) -> int | None:
    try:
        plain = _PLAIN_ISO.fullmatch(text)
        return milliseconds_of(datetime.fromisoformat(text), zone) if plain else None
    except ValueError:
        return None  # perhaps a leap second, or 24:00


def _from_parts(parts: dict[str, str], zone: tzinfo) -> int:
    year, month, day = parts["year"], parts["month"], parts["day"]
    if packed := parts.get("packed"):
        year, month, day = packed[:4], packed[4:6], packed[6:]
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
    local = datetime(int(year), _MONTH_NUMBERS.get(month.lower()) or int(month), int(day))
    if (hour, minute, second, millisecond) != (24, 0, 0, 0):
        local = local.replace(hour=hour, minute=minute, second=second)
    elif local.date() < datetime.max.date():
        local += timedelta(days=1)
    else:
        raise ValueError("year 10000 is out of range")
    return milliseconds_of(local, _zone_in(parts, zone, local)) + millisecond


def _zone_in(parts: dict[str, str], zone: tzinfo, local: datetime) -> tzinfo:
    name = parts["abbreviation"]
    if parts["sign"] and (not name or name.upper() in _UTC_NAMES):
        offset = timedelta(hours=int(parts["hours"]), minutes=int(parts["minutes"] or 0))
        return timezone(offset if parts["sign"] == "+" else -offset)
    if parts["sign"]:
        raise ValueError(f"an offset can follow UTC or GMT, but not {name}")
    if name:
        return abbreviated_zone(name, zone, local)
    if parts["region"]:
        raise ValueError("a zone's name needs its offset before it")
    return zone
