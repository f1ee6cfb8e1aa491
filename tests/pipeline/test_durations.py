from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.pipeline.samples import seeded
from worker.pipeline.durations import MAX_DURATION, format_duration, parse_duration

SPELLINGS = {
    "weeks": ["w", "week", "Weeks"],
    "days": ["d", "day", "days", "D"],
    "hours": ["h", "hr", "hours", "H"],
    "minutes": ["m", "min", "minutes", "MINUTE"],
    "seconds": ["s", "sec", "seconds"],
    "milliseconds": ["ms", "millis", "milliseconds"],
}


@seeded
@given(
    st.dictionaries(st.sampled_from(list(SPELLINGS)), st.integers(0, 9999), min_size=1), st.data()
)
def test_any_spelling_agrees_with_timedelta(amounts, data):
    def any_of(options):
        return data.draw(st.sampled_from(options))

    parts = [
        f"{amounts[unit]}{any_of(['', ' '])}{any_of(names)}"
        for unit, names in SPELLINGS.items()
        if unit in amounts
    ]
    text = any_of(["", " ", ", "]).join(parts)
    assert parse_duration(text) == timedelta(**amounts) // timedelta(milliseconds=1)


@seeded
@given(st.integers(0, MAX_DURATION))
def test_formatting_reads_back(ms):
    assert parse_duration(format_duration(ms)) == ms


@pytest.mark.parametrize(
    ("text", "ms"), [("1.5h", 5_400_000), (".5s", 500), ("1.001s", 1001), ("0", 0), (" 2s\n", 2000)]
)
def test_fractions_are_exact(text, ms):
    assert parse_duration(text) == ms


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("30", "30s"),
        ("1M", "minutes or months"),
        ("1 month", "in days"),
        ("1y", "in days"),
        ("-5s", "negative"),
        ("0.5ms", "whole number"),
        ("500us", "unknown unit"),
        ("1m1m", "each unit once"),
        ("30m1h", "largest first"),
        ("1h30", "1h30m"),
        ("1,5h", "1h30m"),
        ("00:05:00", "1h30m"),
        ("PT5M", "1h30m"),
        ("\u0665s", "1h30m"),
        ("", "1h30m"),
        ("9" * 200 + "s", "not a duration"),
        ("365251d", "1000 years"),
    ],
)
def test_what_is_unclear_is_refused_with_a_fix(text, fix):
    with pytest.raises(ValueError, match=fix):
        parse_duration(text)
