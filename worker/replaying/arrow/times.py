# cython: nonecheck=False
"""Arrow's counts of days and of parts of a second, as ISO 8601."""

from __future__ import annotations

from typing import Final

import cython
from cython import bint
from cython import longlong as i64

from worker.words.buffer import Buffer
from worker.words.word import Word

DAY_SECONDS: Final = 86_400
# Since 1970: the first day of the year 1, and of 10000.
FIRST_DAY: Final = -719_162
END_DAY: Final = 2_932_897
ERA_DAYS: Final = 146_097  # in 400 years


@cython.final
@cython.no_gc
@cython.cclass
class TimeText(Buffer):
    """Its words are empty for a time outside the years 1 to 9999."""

    @cython.cfunc
    def date(self, day: i64) -> Word:
        return self.take_word() if self.add_date(day) else 0

    @cython.cfunc
    def clock(self, ticks: i64, per_second: i64) -> Word:
        self.add_clock(ticks // per_second)
        self.add_fraction(ticks % per_second, per_second)
        return self.take_word()

    @cython.cfunc
    def moment(self, ticks: i64, per_second: i64, is_utc: bint) -> Word:
        """As SQL spells it: 2026-03-04 10:15:30.25+00."""
        if not self.add_seconds(ticks // per_second, ord(" ")):
            return 0
        self.add_fraction(ticks % per_second, per_second)
        if is_utc:
            self.copy(b"+00")
        return self.take_word()

    @cython.cfunc
    def avro_moment(self, ms: i64) -> Word:
        """As a local time is read from Avro: 2026-03-04T10:15:30.250."""
        if not self.add_seconds(ms // 1000, ord("T")):
            return 0
        self.add_pair(ord("."), ms % 1000 // 10)
        self.add_byte(ord("0") + ms % 10)
        return self.take_word()

    @cython.cfunc
    def add_seconds(self, seconds: i64, gap: i64) -> bint:
        if not self.add_date(seconds // DAY_SECONDS):
            return False
        self.add_byte(gap)
        self.add_clock(seconds % DAY_SECONDS)
        return True

    @cython.cfunc
    def add_date(self, day: i64) -> bint:
        """Years are counted from March, so that a leap day comes last."""
        if not FIRST_DAY <= day < END_DAY:
            return False
        era, rest = (day + 719_468) // ERA_DAYS, (day + 719_468) % ERA_DAYS
        years = (rest - rest // 1460 + rest // 36_524 - rest // (ERA_DAYS - 1)) // 365
        rest -= 365 * years + years // 4 - years // 100
        months = (5 * rest + 2) // 153
        year = 400 * era + years + (months >= 10)
        self.add_pair(0, year // 100)
        self.add_pair(0, year % 100)
        self.add_pair(ord("-"), (months + 2) % 12 + 1)
        self.add_pair(ord("-"), rest - (153 * months + 2) // 5 + 1)
        return True

    @cython.cfunc
    def add_clock(self, seconds: i64) -> None:
        self.add_pair(0, seconds // 3600 % 100)
        self.add_pair(ord(":"), seconds // 60 % 60)
        self.add_pair(ord(":"), seconds % 60)

    @cython.cfunc
    def add_fraction(self, ticks: i64, per_second: i64) -> None:
        if ticks:
            self.add_byte(ord("."))
        while ticks:
            per_second //= 10
            self.add_byte(ord("0") + ticks // per_second)
            ticks %= per_second

    @cython.cfunc
    def add_pair(self, lead: i64, number: i64) -> None:
        if lead:
            self.add_byte(lead)
        self.add_byte(ord("0") + number // 10)
        self.add_byte(ord("0") + number % 10)
