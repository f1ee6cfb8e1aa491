from datetime import UTC, datetime, timedelta, timezone
from random import Random

import pytest

from tests.events.samples import mutated
from worker.base.errors import Rejected
from worker.events.time_reader import EARLIEST, LATEST, TimeReader
from worker.events.unlikely_times import odd_time_warning
from worker.pipeline.model import Time

NEW_YEAR = 1_767_225_600_000  # 2026-01-01T00:00:00Z
HOUR = 3_600_000


def read(value, **settings):
    return TimeReader(Time(field="ts", **settings)).read(value)


def refusal(value, **settings):
    with pytest.raises(Rejected) as caught:
        read(value, **settings)
    assert caught.value.reason == "bad_time"
    return caught.value.detail


@pytest.mark.parametrize(
    "value",
    [
        *(1767225600, 1767225600000, 1767225600000999, 1767225600000999999, 1767225600.0009),
        *("1767225600", " 1767225600000 ", "1767225600.0009999999999", "1.7672256e9", 1.7672256e18),
        *("2026-01-01", "2026-01-01T00:00", "2026-01-01t00:00:00z", "2026-01-01 00:00:00 UTC"),
        *("2026-01-01T01:00:00+01", "2026-01-01 05:30:00 +0530", "2025-12-31T19:00:00-05:00"),
        *("20260101T000000Z", "2026-01-01 00:00:00,000", "2026/1/1 0:00", "2025-12-31T24:00:00Z"),
        "2026-01-01T00:00:00.000999999999Z",
        "2026-01-01 12:00:00 AM",
        "2026-01-01T01:00:00+01:00[Europe/Paris]",
        "2026-01-01 01:00:00 +0100 CET",
        *("01/Jan/2026:01:00:00 +0100", "[01/Jan/2026:01:00:00 +0100]", "01JAN2026:00:00:00"),
        *("Thu, 01 Jan 2026 00:00:00 GMT", "Wed, 31 Dec 2025 19:00 -0500 (EST)", "1 January 2026"),
        *(
            "Thu Jan 01 00:00:00 UTC 2026",
            "Thu Jan  1 00:00:00 2026",
            "Thu Jan 01 00:00:00 +0000 2026",
        ),
        *(
            "Jan 1, 2026, 12:00:00\u202fAM",
            "January 1st, 2026 at 00:00",
            "01-jan-2026 00:00:00.000",
        ),
        *("Thu Jan 01 2026 01:00:00 GMT+0100 (Central European Standard Time)", "2026-Jan-01"),
        *({"seconds": 1767225600}, {"seconds": "1767225600", "nanos": 999_999}),
    ],
)
def test_spellings_of_one_time(value):
    assert read(value) == NEW_YEAR


@pytest.mark.parametrize(
    ("value", "unit", "expected"),
    [
        (10**11 - 1, "auto", (10**11 - 1) * 1000),
        (10**11, "auto", 10**11),
        (10**14 - 1, "auto", 10**14 - 1),
        (10**14, "auto", 10**11),
        (10**17 - 1, "auto", 10**14 - 1),
        (10**17, "auto", 10**11),
        (1.001, "s", 1001),
        (-0.0005, "s", -1),
        (-1, "us", -1),
        (1.9, "ms", 1),
        ("1969-12-31T23:59:59.9995Z", "auto", -1),
        ("2016-12-31T23:59:60Z", "auto", 1_483_228_799_999),
    ],
)
def test_units_and_rounding_down(value, unit, expected):
    assert read(value, unit=unit) == expected


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, [], {}, "", "soon", float("nan"), float("inf"), 1e300, 10**400, "1e999"),
        *("2026-02-30", "2026-01-01T25:00:00", "2026-01-01T12:30.5", "2026-01-01T00:00:00+25:00"),
        *("1 Jan 26", "Jan 1 00:00:00", "31 Feb 2026", "1 Jan 2026 10:00 CET+0100", {"nanos": 1}),
        *("2026-01-01 00:00:00 EST", "0001-01-01T00:00:00+01:00", "9" * 10_000, "\u0661\u0662"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_is_no_time_is_refused(value):
    assert refusal(value).startswith("'ts' is")


def test_the_zone_applies_only_to_text_without_one():
    paris = {"zone": "Europe/Paris"}
    assert read("2026-01-01 01:00:00", **paris) == NEW_YEAR
    assert read("2026-07-01 02:00", **paris) == read("2026-07-01")
    assert read("2026-01-01T00:00:00Z", **paris) == read(NEW_YEAR, **paris) == NEW_YEAR
    assert read("2026-10-25 02:30:00", **paris) == read("2026-10-25T02:30:00+02:00")


def test_an_abbreviation_counts_if_it_is_one_of_the_zones_own():
    paris = {"zone": "Europe/Paris"}
    assert read("Thu Jan 01 01:00:00 CET 2026", **paris) == NEW_YEAR
    assert (
        read("2026-01-01 02:00 CEST", **paris) == read("1 Jan 2026 00:00 GMT", **paris) == NEW_YEAR
    )
    assert read("25 Oct 2026 02:30 CET", **paris) - read("25 Oct 2026 02:30 CEST", **paris) == HOUR
    assert read("01/01/2026 01:00 CET", format="%d/%m/%Y %H:%M %Z", **paris) == NEW_YEAR
    assert read("1 Jan 2026 08:00 CST", zone="Asia/Shanghai") == NEW_YEAR
    assert read("31 Dec 2025 18:00 CST", zone="America/Chicago") == NEW_YEAR
    assert "Set time.zone" in refusal("1 Jan 2026 08:00 CST", **paris)
    assert "Set time.zone" in refusal("2026 CST", format="%Y %Z", **paris)


@pytest.mark.parametrize("pattern", ["%d/%m/%Y %H:%M:%S.%f %z", "%Y%m%d%H%M%S%f"])
def test_a_fraction_has_one_to_nine_digits(pattern):
    def spelled(digits):
        return datetime(2026, 1, 1, tzinfo=UTC).strftime(
            pattern.replace("%f", "1234567891"[:digits])
        )

    times = [read(spelled(digits), format=pattern) - NEW_YEAR for digits in range(1, 10)]
    assert times == [100, 120] + [123] * 7
    assert "does not match" in refusal(spelled(10), format=pattern)


def test_formats():
    assert read("02/01/2026", format="%d/%m/%Y") == NEW_YEAR + 24 * HOUR
    assert read("01/01/2026", format="%d/%m/%Y", zone="Asia/Tokyo") == NEW_YEAR - 9 * HOUR
    assert read("01/Jan/2026:01:00:00 +0100", format="%d/%b/%Y:%H:%M:%S %z") == NEW_YEAR
    assert read("2026 GMT", format="%Y %Z", zone="Asia/Tokyo") == NEW_YEAR
    assert read(20260101010000, format="%Y%m%d%H%M%S") == NEW_YEAR + HOUR
    assert read(NEW_YEAR, format="%d/%m/%Y") == NEW_YEAR
    assert "does not match time.format" in refusal("2026/01/01", format="%d/%m/%Y")


def test_iso_8601_is_read_where_the_format_does_not_match():
    assert read("2026-01-01", format="%d/%m/%Y") == NEW_YEAR
    assert read("2026-01-01 09:00:00.5", format="%Y%m%d", zone="Asia/Tokyo") == NEW_YEAR + 500
    assert read("2026-01-01 00:00:00+00", format="%Y-%m-%d %H:%M", zone="Asia/Tokyo") == NEW_YEAR
    assert read("2026-02-01", format="%Y-%d-%m") == NEW_YEAR + 24 * HOUR
    assert "does not match time.format" in refusal("2026-01-13", format="%Y-%d-%m")


def test_a_date_with_the_year_last_asks_for_a_format():
    assert refusal("03/04/2026").endswith('time.format: "%d/%m/%Y" or "%m/%d/%Y"')
    assert refusal("13.04.2026 10:00:05").endswith('time.format: "%d.%m.%Y %H:%M:%S"')
    assert refusal("4/13/26 1:00 PM").endswith('time.format: "%m/%d/%y %I:%M %p"')


def test_a_wrong_unit_names_the_likely_one():
    def hint(value, unit):
        return odd_time_warning(Time(field="ts", unit=unit), value)

    assert "time.unit: s," in hint(1767225600, "ms")
    assert "time.unit: ms," in hint("1767225600000", "ns")
    assert "time.format" in hint(20260304, "auto")
    assert hint(10_000, "ms") is hint(NEW_YEAR, "ms") is hint("1970-01-02", "ms") is None
    assert "time.unit: ms," in refusal(NEW_YEAR, unit="s")


def spellings(random, ns):
    """Ways to write `ns` nanoseconds since the epoch that keep its milliseconds."""
    seconds, fraction = divmod(ns, 10**9)
    minutes = random.choice([0, 60, -300, 330, 765])
    moment = datetime.fromtimestamp(seconds, UTC).astimezone(timezone(timedelta(minutes=minutes)))
    offset = f"{moment:%z}"
    zones = [offset, " " + offset, f"{offset[:3]}:{offset[3:]}"]
    zones += [offset[:3]] * (minutes % 60 == 0) + ["Z", ""] * (minutes == 0)
    digits = f"{fraction:09}"[: random.randint(3, 9)]
    clock = f"{moment:%Y-%m-%d}{random.choice('T ')}{moment:%H:%M:%S}{random.choice('.,')}{digits}"
    numbers = [ns, ns // 10**3, ns // 10**6, float(f"{seconds}.{digits[:5]}")]
    return [clock + random.choice(zones), f"{seconds}.{digits}", *numbers, *map(str, numbers)]


def test_every_spelling_gives_the_time_that_it_was_made_from():
    random, reader = Random(1), TimeReader(Time(field="ts"))
    for _ in range(2000):
        ns = random.randrange(10**17, 9 * 10**18)
        for value in spellings(random, ns):
            assert reader.read(value) == ns // 10**6, value


def test_damaged_text_is_a_time_or_a_refusal():
    random, reader = Random(2), TimeReader(Time(field="ts", zone="America/New_York"))
    refused = 0
    for _ in range(5000):
        text = str(random.choice(spellings(random, random.randrange(10**17, 9 * 10**18))[:2]))
        text = mutated(random, text.encode(), [b"", b"9", b"0", b":", b"-", b"e"]).decode("latin-1")
        try:
            assert EARLIEST <= reader.read(text) <= LATEST
        except Rejected as rejected:
            assert rejected.detail.isprintable()
            refused += 1
    assert 0 < refused < 5000
