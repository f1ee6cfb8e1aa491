# cython: nonecheck=False, cdivision=True
# mypy: allow-untyped-calls
"""The ordinary spellings of a time from 1970 to 2149, as milliseconds since the epoch.

Like a record's scanner, this gives up on the rest, and never says what is wrong. It then gives
NEVER, and `TimeReader` decides.
"""

from __future__ import annotations

from datetime import UTC, timedelta
from typing import Any, Final

import cython
from cython import bint, p_const_uchar
from cython import longlong as i64

from worker.base.time_bounds import NEVER
from worker.base.time_text import EPOCH
from worker.words.array import Words
from worker.words.index import Index
from worker.words.numbers import number_in
from worker.words.word import (
    Word,
    float_of,
    int_of,
    int_word,
    is_float,
    is_int,
    is_text,
    text_bytes,
    text_size,
)

MINUTE_MS: Final = 60_000
HOUR_MS: Final = 60 * MINUTE_MS
DAY_MS: Final = 24 * HOUR_MS
END_MS: Final = DAY_MS << 16
YEAR_2000: Final = 946_684_800_000
YEAR_2100: Final = 4_102_444_800_000
# Under `unit: auto`, each unit starts here.
LEAST_MS: Final = 10**11
LEAST_US: Final = 10**14
LEAST_NS: Final = 10**17
CLOCK_END: Final = 19  # in 2026-03-04T10:00:00
LONGEST_ISO: Final = 40
NO_DIGITS: Final = 10_000  # too much for any part of a time
OFFSET: Final = 1  # in a day's entry
DAY_WORDS: Final = 2

SPARE = cython.declare(Words, Words(1))


@cython.final
@cython.cclass
class ZoneOffsets:
    zone: Any
    days: Index | None  # those that it has been asked about; None for UTC

    def __init__(self, zone: Any) -> None:
        self.zone, self.days = zone, None if zone is UTC else Index(DAY_WORDS)

    @cython.cfunc
    def near(self, time: i64) -> i64:
        """The offset, unless it changes within a day or two. So the time may be local, or not."""
        if not 0 <= time < END_MS:
            return NEVER
        if self.days is None:
            return 0
        day, known = time // DAY_MS, self.days.ids
        id = self.days.find_or_add(int_word(day))
        if id == known:
            self.days.entries.at[id * DAY_WORDS + OFFSET] = _steady_offset(self.zone, day)
        return self.days.entries.at[id * DAY_WORDS + OFFSET]


def _steady_offset(zone: Any, day: Any) -> Any:
    """No zone has changed its clocks twice in one day."""
    midnights = [(EPOCH + timedelta(day + more)).astimezone(zone) for more in (-1, 0, 1, 2)]
    offsets = {midnight.utcoffset() or timedelta() for midnight in midnights}
    return offsets.pop() // timedelta(milliseconds=1) if len(offsets) == 1 else NEVER


@cython.final
@cython.cclass
class TimeScanner:
    per_second: i64  # of the unit; 0 for auto
    has_format: bint
    takes_ms: bint
    offsets: ZoneOffsets

    def __init__(self, unit: str, has_format: bool, zone: Any) -> None:
        self.per_second = {"auto": 0, "s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[unit]
        self.has_format, self.takes_ms = has_format, unit in ("auto", "ms") and not has_format
        self.offsets = ZoneOffsets(zone)

    @cython.cfunc
    @cython.inline
    def read(self, word: Word) -> i64:
        if self.takes_ms and is_int(word) and LEAST_MS <= int_of(word) < END_MS:
            return int_of(word)
        return self.read_other(word)

    @cython.cfunc
    def read_other(self, word: Word) -> i64:
        if self.has_format:
            return NEVER
        number: Word = number_in(word) if is_text(word) else word
        time: i64
        if is_int(number):
            time = self.of_integer(int_of(number))
        elif is_float(number):
            time = self.of_float(float_of(number))
        else:
            time = self.of_iso(word)
        return time if 0 <= time < END_MS else NEVER

    @cython.cfunc
    def as_number(self, word: Word) -> Word:
        """`number_in`, for expressions, in which ISO 8601 holds a number too."""
        number = number_in(word)
        if number:
            return number
        time = self.of_iso(word)
        return 0 if time == NEVER else int_word(time)

    @cython.cfunc
    def of_integer(self, number: i64) -> i64:
        per_second: i64 = self.per_second
        if number < 0:
            return NEVER
        if per_second == 1 or (not per_second and number < LEAST_MS):
            return 1000 * min(number, END_MS)
        if per_second == 1000 or (not per_second and number < LEAST_US):
            return number
        if per_second == 1_000_000 or (not per_second and number < LEAST_NS):
            return number // 1000
        return number // 1_000_000

    @cython.cfunc
    def of_float(self, number: float) -> i64:
        if not 0 <= number < END_MS or self.per_second > 1000:
            return NEVER
        if self.per_second == 1000 or (not self.per_second and number >= LEAST_MS):
            return cython.cast(i64, number)
        # It goes by the digits that were written: the float nearest to 1.001 lies just below it.
        nearest: i64 = cython.cast(i64, number * 1000 + 0.5)
        return nearest - (nearest / 1000.0 > number)

    @cython.cfunc
    def of_iso(self, word: Word) -> i64:
        if not (is_text(word) and CLOCK_END <= text_size(word) <= LONGEST_ISO):
            return NEVER
        data, size = text_bytes(word, SPARE.at), text_size(word)
        time = _midnight(data)
        hour, minute, second = _pair(data, 11), _pair(data, 14), _pair(data, 17)
        if time == NEVER or data[10] not in b"T " or not data[13] == data[16] == ord(":"):
            return NEVER
        if hour > 23 or minute > 59 or second > 59:
            return NEVER
        time += hour * HOUR_MS + minute * MINUTE_MS + second * 1000
        at: i64 = CLOCK_END
        if at + 1 < size and data[at] == ord(".") and ord("0") <= data[at + 1] <= ord("9"):
            worth: i64 = 100
            at += 1
            while at < size and ord("0") <= data[at] <= ord("9"):
                time, worth, at = time + worth * (data[at] - ord("0")), worth // 10, at + 1
        offset: i64 = self.offsets.near(time) if at == size else _offset(data, at, size)
        return NEVER if offset == NEVER else time - offset


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _pair(data: p_const_uchar, at: i64) -> i64:
    if ord("0") <= data[at] <= ord("9") and ord("0") <= data[at + 1] <= ord("9"):
        return 10 * (data[at] - ord("0")) + (data[at + 1] - ord("0"))
    return NO_DIGITS


@cython.cfunc
def _midnight(data: p_const_uchar) -> i64:
    """Of a date such as 2026-03-04."""
    year, month, day = 100 * _pair(data, 0) + _pair(data, 2), _pair(data, 5), _pair(data, 8)
    if not (data[4] == data[7] == ord("-") and 1970 <= year < NO_DIGITS and 1 <= month <= 12):
        return NEVER
    days = _days_before(year, month) + day - 1
    return days * DAY_MS if day and (day <= 28 or days < _days_before(year, month + 1)) else NEVER


@cython.cfunc
def _days_before(year: i64, month: i64) -> i64:
    """Since the epoch. Years are counted from March, so that a leap day comes last."""
    if month < 3:
        year, month = year - 1, month + 12
    leap_days: i64 = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + (153 * (month - 3) + 2) // 5 - 719_468


@cython.cfunc
def _offset(data: p_const_uchar, at: i64, end: i64) -> i64:
    """Z, +01, +0100 or +01:00."""
    size: i64 = end - at
    if size == 1 and data[at] == ord("Z"):
        return 0
    if data[at] not in b"+-" or not (size in (3, 5) or (size == 6 and data[at + 3] == ord(":"))):
        return NEVER
    hours: i64 = _pair(data, at + 1)
    minutes: i64 = _pair(data, end - 2) if size > 3 else 0
    if hours > 23 or minutes > 59:
        return NEVER
    return (hours * HOUR_MS + minutes * MINUTE_MS) * (1 if data[at] == ord("+") else -1)
